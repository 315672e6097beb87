; What a GPU and libdevice provide to a kernel, for the CPU. It is linked into every kernel.
;
; @emulated.x stands for @llvm.nvvm.x, or for something that native.py or nvvm_ir.py adds a call to.
; The @scheduler_* symbols, and the numbers of the warp operations, are those of scheduler.c.

@scheduler_thread = external global i32
@scheduler_threads = external global i32
@scheduler_block = external global i32
@scheduler_blocks = external global i32

declare void @scheduler_bad_index(i64, i64) cold noreturn
declare void @scheduler_misaligned(i64) cold noreturn
declare void @scheduler_barrier(i32)
declare i64 @scheduler_warp(i32, i32, i64, i32) ; operation, mask, value, lane operand

; Checks -------------------------------------------------------------------------------------------------------------

define void @emulated.check_index(i64 %index, i64 %length) alwaysinline {
  %inside = icmp ult i64 %index, %length
  br i1 %inside, label %good, label %bad
good:
  ret void
bad:
  call void @scheduler_bad_index(i64 %index, i64 %length)
  unreachable
}

define void @emulated.check_alignment(ptr %pointer, i64 %alignment) alwaysinline {
  %address = ptrtoint ptr %pointer to i64
  %excess = urem i64 %address, %alignment
  %aligned = icmp eq i64 %excess, 0
  br i1 %aligned, label %good, label %bad
good:
  ret void
bad:
  call void @scheduler_misaligned(i64 %alignment)
  unreachable
}

; Where a thread is. Launches have one dimension. --------------------------------------------------------------------

define i32 @emulated.read.ptx.sreg.tid.x() {
  %thread = load i32, ptr @scheduler_thread
  ret i32 %thread
}

define i32 @emulated.read.ptx.sreg.ntid.x() {
  %threads = load i32, ptr @scheduler_threads
  ret i32 %threads
}

define i32 @emulated.read.ptx.sreg.ctaid.x() {
  %block = load i32, ptr @scheduler_block
  ret i32 %block
}

define i32 @emulated.read.ptx.sreg.nctaid.x() {
  %blocks = load i32, ptr @scheduler_blocks
  ret i32 %blocks
}

define i32 @emulated.read.ptx.sreg.tid.y() { ret i32 0 }
define i32 @emulated.read.ptx.sreg.tid.z() { ret i32 0 }
define i32 @emulated.read.ptx.sreg.ntid.y() { ret i32 1 }
define i32 @emulated.read.ptx.sreg.ntid.z() { ret i32 1 }
define i32 @emulated.read.ptx.sreg.ctaid.y() { ret i32 0 }
define i32 @emulated.read.ptx.sreg.ctaid.z() { ret i32 0 }
define i32 @emulated.read.ptx.sreg.nctaid.y() { ret i32 1 }
define i32 @emulated.read.ptx.sreg.nctaid.z() { ret i32 1 }
define i32 @emulated.read.ptx.sreg.warpsize() { ret i32 32 }

define i32 @emulated.read.ptx.sreg.laneid() {
  %thread = load i32, ptr @scheduler_thread
  %lane = and i32 %thread, 31
  ret i32 %lane
}

define i32 @emulated.lanemask_lt() {
  %lane = call i32 @emulated.read.ptx.sreg.laneid()
  %bit = shl i32 1, %lane
  %below = sub i32 %bit, 1
  ret i32 %below
}

; Barriers and fences ------------------------------------------------------------------------------------------------

define void @emulated.barrier(i32 %number) {
  call void @scheduler_barrier(i32 %number)
  ret void
}

define void @emulated.bar.warp.sync(i32 %mask) {
  call i64 @scheduler_warp(i32 6, i32 %mask, i64 0, i32 0)
  ret void
}

define void @emulated.membar.cta() { ret void }
define void @emulated.membar.gl() { ret void }

; Warp operations ----------------------------------------------------------------------------------------------------

define i32 @warp_signed(i32 %operation, i32 %mask, i32 %value, i32 %lane) {
  %wide = sext i32 %value to i64
  %result = call i64 @scheduler_warp(i32 %operation, i32 %mask, i64 %wide, i32 %lane)
  %narrow = trunc i64 %result to i32
  ret i32 %narrow
}

define i32 @warp_unsigned(i32 %operation, i32 %mask, i32 %value, i32 %lane) {
  %wide = zext i32 %value to i64
  %result = call i64 @scheduler_warp(i32 %operation, i32 %mask, i64 %wide, i32 %lane)
  %narrow = trunc i64 %result to i32
  ret i32 %narrow
}

; numba-cuda shuffles 64 bits as two halves, always across the whole warp, and ignores the flag in the result.
define {i32, i1} @emulated.shfl.sync.i32(i32 %mask, i32 %mode, i32 %value, i32 %lane, i32 %clamp) {
  %result = call i32 @warp_unsigned(i32 %mode, i32 %mask, i32 %value, i32 %lane)
  %pair = insertvalue {i32, i1} zeroinitializer, i32 %result, 0
  ret {i32, i1} %pair
}

; Returns the ballot and a verdict. The modes are 0 for all, 1 for any, 2 for all equal and 3 for the ballot alone.
define {i32, i1} @emulated.vote.sync(i32 %mask, i32 %mode, i1 %predicate) {
  %vote = zext i1 %predicate to i64
  %result = call i64 @scheduler_warp(i32 4, i32 %mask, i64 %vote, i32 0)
  %ballot = trunc i64 %result to i32
  %high = lshr i64 %result, 32
  %voters = trunc i64 %high to i32
  %all = icmp eq i32 %ballot, %voters
  %any = icmp ne i32 %ballot, 0
  %equal = icmp eq i1 %all, %any
  %wants_all = icmp eq i32 %mode, 0
  %wants_any = icmp eq i32 %mode, 1
  %any_or_equal = select i1 %wants_any, i1 %any, i1 %equal
  %verdict = select i1 %wants_all, i1 %all, i1 %any_or_equal
  %half = insertvalue {i32, i1} zeroinitializer, i32 %ballot, 0
  %pair = insertvalue {i32, i1} %half, i1 %verdict, 1
  ret {i32, i1} %pair
}

define i32 @emulated.match.any.sync.i32(i32 %mask, i32 %value) {
  %lanes = call i32 @warp_unsigned(i32 5, i32 %mask, i32 %value, i32 0)
  ret i32 %lanes
}

define i32 @emulated.match.any.sync.i64(i32 %mask, i64 %value) {
  %result = call i64 @scheduler_warp(i32 5, i32 %mask, i64 %value, i32 0)
  %lanes = trunc i64 %result to i32
  ret i32 %lanes
}

define i32 @emulated.redux.add.s32(i32 %value, i32 %mask) {
  %result = call i32 @warp_signed(i32 7, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.add.u32(i32 %value, i32 %mask) {
  %result = call i32 @warp_unsigned(i32 7, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.min.s32(i32 %value, i32 %mask) {
  %result = call i32 @warp_signed(i32 8, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.min.u32(i32 %value, i32 %mask) {
  %result = call i32 @warp_unsigned(i32 8, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.max.s32(i32 %value, i32 %mask) {
  %result = call i32 @warp_signed(i32 9, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.max.u32(i32 %value, i32 %mask) {
  %result = call i32 @warp_unsigned(i32 9, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

define i32 @emulated.redux.or.b32(i32 %value, i32 %mask) {
  %result = call i32 @warp_unsigned(i32 10, i32 %mask, i32 %value, i32 0)
  ret i32 %result
}

; Atomics. Those on integers are LLVM instructions, and numba-cuda brings its own float minimum and maximum. ---------

define float @emulated.atomic.load.add.f32.p0f32(ptr %address, float %value) {
  %old = atomicrmw fadd ptr %address, float %value monotonic
  ret float %old
}

define double @emulated.atomic.load.add.f64.p0f64(ptr %address, double %value) {
  %old = atomicrmw fadd ptr %address, double %value monotonic
  ret double %old
}

; libdevice: only functions with exact results, which a CPU can match. LLVM declares its intrinsics itself. ----------

define i32 @__nv_ffs(i32 %bits) {
  %zeros = call i32 @llvm.cttz.i32(i32 %bits, i1 false)
  %position = add i32 %zeros, 1
  %none = icmp eq i32 %bits, 0
  %result = select i1 %none, i32 0, i32 %position
  ret i32 %result
}

define i32 @__nv_ffsll(i64 %bits) {
  %zeros = call i64 @llvm.cttz.i64(i64 %bits, i1 false)
  %narrow = trunc i64 %zeros to i32
  %position = add i32 %narrow, 1
  %none = icmp eq i64 %bits, 0
  %result = select i1 %none, i32 0, i32 %position
  ret i32 %result
}

; As on a GPU, these skip a NaN and put -0.0 below 0.0.
define float @__nv_fminf(float %a, float %b) {
  %result = call float @llvm.minimumnum.f32(float %a, float %b)
  ret float %result
}

define double @__nv_fmin(double %a, double %b) {
  %result = call double @llvm.minimumnum.f64(double %a, double %b)
  ret double %result
}

define float @__nv_fmaxf(float %a, float %b) {
  %result = call float @llvm.maximumnum.f32(float %a, float %b)
  ret float %result
}

define double @__nv_fmax(double %a, double %b) {
  %result = call double @llvm.maximumnum.f64(double %a, double %b)
  ret double %result
}

define float @__nv_fabsf(float %x) {
  %result = call float @llvm.fabs.f32(float %x)
  ret float %result
}

define double @__nv_fabs(double %x) {
  %result = call double @llvm.fabs.f64(double %x)
  ret double %result
}

define float @__nv_floorf(float %x) {
  %result = call float @llvm.floor.f32(float %x)
  ret float %result
}

define double @__nv_floor(double %x) {
  %result = call double @llvm.floor.f64(double %x)
  ret double %result
}

define float @__nv_ceilf(float %x) {
  %result = call float @llvm.ceil.f32(float %x)
  ret float %result
}

define double @__nv_ceil(double %x) {
  %result = call double @llvm.ceil.f64(double %x)
  ret double %result
}

define float @__nv_sqrtf(float %x) {
  %result = call float @llvm.sqrt.f32(float %x)
  ret float %result
}

define double @__nv_sqrt(double %x) {
  %result = call double @llvm.sqrt.f64(double %x)
  ret double %result
}

define i32 @__nv_isnanf(float %x) {
  %is = fcmp uno float %x, %x
  %result = zext i1 %is to i32
  ret i32 %result
}

define i32 @__nv_isnand(double %x) {
  %is = fcmp uno double %x, %x
  %result = zext i1 %is to i32
  ret i32 %result
}

define i32 @__nv_isinff(float %x) {
  %size = call float @llvm.fabs.f32(float %x)
  %is = fcmp oeq float %size, 0x7FF0000000000000 ; infinity
  %result = zext i1 %is to i32
  ret i32 %result
}

define i32 @__nv_isinfd(double %x) {
  %size = call double @llvm.fabs.f64(double %x)
  %is = fcmp oeq double %size, 0x7FF0000000000000 ; infinity
  %result = zext i1 %is to i32
  ret i32 %result
}

define i32 @__nv_finitef(float %x) {
  %size = call float @llvm.fabs.f32(float %x)
  %is = fcmp one float %size, 0x7FF0000000000000 ; infinity
  %result = zext i1 %is to i32
  ret i32 %result
}

define i32 @__nv_isfinited(double %x) {
  %size = call double @llvm.fabs.f64(double %x)
  %is = fcmp one double %size, 0x7FF0000000000000 ; infinity
  %result = zext i1 %is to i32
  ret i32 %result
}

define float @__nv_fadd_rn(float %a, float %b) {
  %result = fadd float %a, %b
  ret float %result
}

define double @__nv_dadd_rn(double %a, double %b) {
  %result = fadd double %a, %b
  ret double %result
}

define float @__nv_fmul_rn(float %a, float %b) {
  %result = fmul float %a, %b
  ret float %result
}

define double @__nv_dmul_rn(double %a, double %b) {
  %result = fmul double %a, %b
  ret double %result
}
