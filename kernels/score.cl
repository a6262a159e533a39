// score[shot][state] = sum of K log(T / T at V = 1) over the lit pixels, less the photons that the
// state expects beyond the mean. A group takes a tile of states, and ROWS * ROW_SHOTS shots.
//
// If STAGED, the table passes through shared memory a block at a time. Frames so dim that a group
// would hardly read a value twice take it straight from global memory.

// All shots pass a panel of so many tiles before the next begins. Groups that run together then share
// both their part of the table and their terms, and find them in the cache.
#define PANEL 8

FUNCTION Quad add_term(Quad sum, Term term, Quad value) {
#if MIXED
    value = quad_log2(splat(term.signal) * value + splat(term.background));
#endif
    return sum + splat(GREATER(0.0f, term.count)) * value;
}

KERNEL score(Sizes z, IN(Term, terms), IN(u32, starts), IN(Quad, table), IN(double, weights),
             IN(Quad, excess), OUT(Quad, posteriors)) {
    u32 n_tiles = z.width / TILE, lane = ITEM % LANES, row = ITEM / LANES;
    u32 n_runs = (z.n_shots + ROWS * ROW_SHOTS - 1) / (ROWS * ROW_SHOTS);
    u32 first_tile = GROUP_ID / (PANEL * n_runs) * PANEL, place = GROUP_ID % (PANEL * n_runs);
    u32 panel = min((u32)PANEL, n_tiles - first_tile);
    u32 column = (first_tile + place % panel) * LANES + lane;
    u32 first_shot = place / panel * ROWS * ROW_SHOTS + row;
    Quad sums[ROW_SHOTS];
    UNROLL for (u32 k = 0; k < ROW_SHOTS; k++) sums[k] = splat(0.0f);

#if STAGED
    SHARED Quad slice[BLOCK * LANES];
    for (u32 block = 0; block < z.n_blocks; block++) {
        for (u32 pixel = row; pixel < BLOCK; pixel += ROWS)
            slice[pixel * LANES + lane] = table[(u64)(block * BLOCK + pixel) * (z.width / 4) + column];
        SYNC();
        UNROLL for (u32 k = 0; k < ROW_SHOTS; k++) {
            u32 shot = first_shot + k * ROWS;
            if (shot >= z.n_shots) continue;
            // A short sum of its own keeps the rounding of the long one small.
            Quad sum = splat(0.0f);
            u32 end = START(block + 1, shot);
#pragma unroll 4
            for (u32 at = START(block, shot); at < end; at++) {
                Term term = terms[at];
                sum = add_term(sum, term, slice[term.pixel % BLOCK * LANES + lane]);
            }
            sums[k] = sums[k] + sum;
        }
        SYNC();
    }
#else
    if (first_shot < z.n_shots) {
        u32 end = START(z.n_blocks, first_shot);
#pragma unroll 4
        for (u32 at = START(0, first_shot); at < end; at++) {
            Term term = terms[at];
            sums[0] = add_term(sums[0], term, table[(u64)term.pixel * (z.width / 4) + column]);
        }
    }
#endif

    UNROLL for (u32 k = 0; k < ROW_SHOTS; k++) {
        u32 shot = first_shot + k * ROWS;
        if (shot < z.n_shots)
            posteriors[((u64)shot * z.pitch + z.first) / 4 + column] =
                splat(LN_2) * sums[k] +
                splat(-(float)WEIGHTS_OF(weights, shot)[0]) * excess[z.first / 4 + column];
    }
}
