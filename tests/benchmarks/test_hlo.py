"""Counting a program's launches, on one that is small enough to count by hand."""

import jax
import jax.numpy as jnp

from benchmarks.hlo import Launch, launches

PROGRAM = """HloModule step

%fused (p: f32[4]) -> f32[4] {
  %p = f32[4]{0} parameter(0)
  ROOT %n = f32[4]{0} negate(%p)
}

%body (t: (s32[], f32[4])) -> (s32[], f32[4]) {
  %t = (s32[], f32[4]{0}) parameter(0)
  %x = f32[4]{0} get-tuple-element(%t), index=1
  %s = ((f32[4]{0}), f32[4]{0}) fusion-start(%x), calls=%fused, metadata={op_name="inner"}
  %d = f32[4]{0} fusion-done(%s), metadata={op_name="inner"}
  ROOT %c = f32[4]{0} custom-call(%d), custom_call_target="__cublas", metadata={op_name="inner"}
}

%test (t: (s32[], f32[4])) -> pred[] {
  ROOT %f = pred[] fusion(%t), kind=kLoop, calls=%fused
}

ENTRY %main (x: f32[4]) -> f32[4] {
  %a = (s32[], f32[4]{0}) while(%x), condition=%test, body=%body, "known_trip_count":{"n":"7"}
  %b = (s32[], f32[4]{0}) while(%a), condition=%test, body=%body
  %c = f32[4]{0} conditional(%p, %b, %b), branch_computations={%test, %body}
  %o = token[] outfeed(%c, %token)
  ROOT %r = f32[4]{0} copy(%c)
}
"""


def test_loops_multiply_and_the_costlier_branch_counts():
    assert launches(PROGRAM) == {
        Launch("kernel", "inner"): 2 * (7 + 1 + 1),
        Launch("kernel", ""): 2,
        Launch("decision", ""): 2,
        Launch("host_transfer", ""): 1,
    }


def test_a_callback_inside_a_real_scan_is_a_transfer_at_every_step():
    def step(x, _):
        return jax.pure_callback(lambda x: x, x, x) + 1, None

    program = jax.jit(lambda x: jax.lax.scan(step, x, length=5)).lower(jnp.zeros(3)).compile()
    found = launches(program.as_text())
    assert sum(times for (kind, _), times in found.items() if kind == "host_transfer") == 5
