// The kernels' dialect in OpenCL C 1.2.

#pragma OPENCL EXTENSION cl_khr_fp64 : enable

#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define RESTRICT restrict
// Declares memory that a group shares, and points to it.
#define SHARED __local
#define LOCAL __local
#define ALIGNED(bytes) __attribute__((aligned(bytes)))
#define ITEM ((u32)get_local_id(0))
#define GROUP_IN_LAUNCH ((u32)get_group_id(0))
#define SYNC() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

typedef uint u32;
typedef ulong u64;
typedef float4 Quad;
typedef float8 Octet;

#define splat(value) ((Quad)(value))
#define quad_log2(quad) native_log2(quad)
#define quad_recip(quad) native_recip(quad)
#define join(lo, hi) ((Octet)(lo, hi))
#define add_multiple(sum, factor, octet) ((sum) + (factor) * (octet))
#define bits_of(value) as_uint(value)
#define highest_bit(bits) (31 - clz(bits))
#define set_bits(word, bits) atomic_or(word, bits)
#define add_to(word, amount) atomic_add(word, amount)
#define raise_to(word, least) atomic_max(word, least)
