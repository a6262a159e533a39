// The least work that shows what a device can do.

// Each item makes 4 * CHAINS * ROUNDS multiply-adds, in chains that do not wait for each other.
KERNEL multiply_add(Sizes z, OUT(Quad, table)) {
    Quad chains[CHAINS], factor = splat(1.0f - 1e-7f * (GROUP_ID + 1)), step = splat(1e-3f * ITEM);
    UNROLL for (u32 k = 0; k < CHAINS; k++) chains[k] = splat((float)k);
#pragma unroll 4
    for (u32 round = 0; round < ROUNDS; round++) {
        UNROLL for (u32 k = 0; k < CHAINS; k++) chains[k] = chains[k] * factor + step;
    }
    UNROLL for (u32 k = 1; k < CHAINS; k++) chains[0] = chains[0] + chains[k];
    table[(u64)GROUP_ID * GROUP + ITEM] = chains[0];
}

// merged = table. An item for each four values.
KERNEL copy(Sizes z, IN(Quad, table), OUT(Quad, merged)) {
    merged[(u64)GROUP_ID * GROUP + ITEM] = table[(u64)GROUP_ID * GROUP + ITEM];
}
