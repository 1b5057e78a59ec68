"""Seeing a frame as a few objects before a scene. It knows of no model.

1. looks.py        an object's look, and the map of the pixels that have it
2. marks.py        how much like an object a look's maps are
3. search.py       finds the looks with the best marks
4. ground.py       a floor before a video, as one more object
5. glimpses.py     reads a map as a few numbers, and draws them again
6. slots.py        gives each object that was found a slot, and the units of its readings
7. sight.py        splits frames into those readings and a scene
8. judge.py        which block each object belongs in, and the scene
9. review.py       all of that, on a log of frames: start here
"""

from .review import MIN_FRAMES, reviewed
from .sight import ASIDE, Sight

__all__ = ["ASIDE", "MIN_FRAMES", "Sight", "reviewed"]
