"""HLO in the form of older versions of XLA, which give operands their shapes and instructions their lines."""

LAST = "module_0003.jit_f.sm_8.0_gpu_after_optimizations"

LOOP = """HloModule jit_f, is_scheduled=true, entry_computation_layout={(f32[4,2]{1,0})->f32[2]{0}}

%sum (a: f32[], b: f32[]) -> f32[] {
  %a = f32[] parameter(0)
  %b = f32[] parameter(1)
  ROOT %s = f32[] add(f32[] %a, f32[] %b)
}

%fused (p: f32[4,2]) -> f32[4,2] {
  %p = f32[4,2]{0,1:T(8,128)} parameter(0)
  ROOT %tanh.2 = f32[4,2]{0,1} tanh(f32[4,2]{0,1} %p), metadata={op_name="jit(f)/jit(main)/while/body/tanh"}
}

%body (state: (s32[], f32[4,2])) -> (s32[], f32[4,2]) {
  %state = (s32[], /*index=1*/f32[4,2]{0,1}) parameter(0)
  %i = s32[] get-tuple-element((s32[], f32[4,2]{0,1}) %state), index=0
  %one = s32[] constant(1)
  %next = s32[] add(s32[] %i, s32[] %one)
  %v = f32[4,2]{0,1} get-tuple-element((s32[], f32[4,2]{0,1}) %state), index=1
  %fusion = f32[4,2]{0,1} fusion(f32[4,2]{0,1} %v), kind=kLoop, calls=%fused
  ROOT %result = (s32[], f32[4,2]{0,1}) tuple(s32[] %next, f32[4,2]{0,1} %fusion)
}

%test (now: (s32[], f32[4,2])) -> pred[] {
  %now = (s32[], f32[4,2]{0,1}) parameter(0)
  %j = s32[] get-tuple-element((s32[], f32[4,2]{0,1}) %now), index=0
  %three = s32[] constant(3)
  ROOT %less = pred[] compare(s32[] %j, s32[] %three), direction=LT
}

ENTRY %main (x: f32[4,2]) -> f32[2] {
  %x = f32[4,2]{1,0} parameter(0)
  %copy = f32[4,2]{0,1} copy(f32[4,2]{1,0} %x)
  %zero = s32[] constant(0)
  %start = (s32[], f32[4,2]{0,1}) tuple(s32[] %zero, f32[4,2]{0,1} %copy)
  %loop = (s32[], f32[4,2]{0,1}) while((s32[], f32[4,2]{0,1}) %start), condition=%test, body=%body
  %y = f32[4,2]{0,1} get-tuple-element((s32[], f32[4,2]{0,1}) %loop), index=1
  %low = f32[] constant(-inf)
  ROOT %total = f32[2]{0} reduce(f32[4,2]{0,1} %y, f32[] %low), dimensions={0}, to_apply=%sum,
    metadata={op_name="jit(f)/jit(main)/head/sum[at=a/b]" source_file="C:\\\\a {b}\\\\f.py" source_line=9}
}
"""

BUFFERS = """BufferAssignment:
allocation 0: 0x55d0, size 32, parameter 0, shape |f32[4,2]| at ShapeIndex {}:
 value: <1 x @0> (size=32,offset=0): f32[4,2]{1,0}
allocation 1: size 8, output shape is |f32[2]|, maybe-live-out:
 value: <2 total @0> (size=8,offset=0): f32[2]{0}
allocation 2: size 68, preallocated-temp:
 value: <3 copy @0> (size=32,offset=0): f32[4,2]{0,1}
 value: <4 fusion @0> (size=32,offset=0): f32[4,2]{0,1}
 value: <5 loop{1} (phi) @0> (size=32,offset=0): f32[4,2]{0,1}
 value: <6 next @0> (size=4,offset=64): s32[]

Total bytes used: 108 (108B)
"""
