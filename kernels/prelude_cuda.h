// The kernels' dialect in CUDA.

// Left to itself, ptxas spills registers to fit more groups on a multiprocessor.
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP, RESIDENT_GROUPS)
#define FUNCTION __device__ __forceinline__
#define GLOBAL
#define RESTRICT __restrict__
// Declares memory that a group shares, and points to it.
#define SHARED __shared__
#define LOCAL
#define ALIGNED(bytes) __align__(bytes)
#define ITEM threadIdx.x
#define GROUP_IN_LAUNCH blockIdx.x
#define SYNC() __syncthreads()

typedef unsigned int u32;
typedef unsigned long long u64;
typedef float4 Quad;
struct Octet { Quad lo, hi; };

#define EACH(a, f) make_float4(f(a.x), f(a.y), f(a.z), f(a.w))
#define OPERATOR(op) \
    FUNCTION Quad operator op(Quad a, Quad b) { \
        return make_float4(a.x op b.x, a.y op b.y, a.z op b.z, a.w op b.w); \
    }
OPERATOR(+)
OPERATOR(*)

FUNCTION Quad splat(float value) { return make_float4(value, value, value, value); }
FUNCTION float recip(float value) { return __fdividef(1.0f, value); }
FUNCTION Quad quad_log2(Quad quad) { return EACH(quad, __log2f); }
FUNCTION Quad quad_recip(Quad quad) { return EACH(quad, recip); }
FUNCTION Octet join(Quad lo, Quad hi) { return {lo, hi}; }
FUNCTION Octet add_multiple(Octet sum, float factor, Octet octet) {
    return {sum.lo + splat(factor) * octet.lo, sum.hi + splat(factor) * octet.hi};
}
#define bits_of(value) __float_as_uint(value)
#define highest_bit(bits) (31 - __clz(bits))
#define set_bits(word, bits) atomicOr(word, bits)
#define add_to(word, amount) atomicAdd(word, amount)
#define raise_to(word, least) atomicMax(word, least)
