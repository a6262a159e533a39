// The least work that shows what a device can do.

// Each item makes 4 * CHAINS * ROUNDS multiply-adds, in chains that do not wait for each other.
KERNEL multiply_add(Sizes z, OUT(Quad, out)) {
    Quad chains[CHAINS], factor = splat(1.0f - 1e-7f * (z.flags + 1)), step = splat(1e-3f * ITEM);
#pragma unroll
    for (u32 k = 0; k < CHAINS; k++) chains[k] = splat((float)k);
#pragma unroll 4
    for (u32 round = 0; round < ROUNDS; round++) {
#pragma unroll
        for (u32 k = 0; k < CHAINS; k++) chains[k] = chains[k] * factor + step;
    }
#pragma unroll
    for (u32 k = 1; k < CHAINS; k++) chains[0] = chains[0] + chains[k];
    out[(u64)GROUP_ID * GROUP + ITEM] = chains[0];
}

KERNEL copy(Sizes z, IN(Quad, from), OUT(Quad, to)) {
    to[(u64)GROUP_ID * GROUP + ITEM] = from[(u64)GROUP_ID * GROUP + ITEM];
}
