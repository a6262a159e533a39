// Sums over the shots, for every pixel and state of a slab.
//
// A group owns a block of pixels and a tile of states, and holds their sums in registers, so nothing
// is added atomically. It takes the shots that use the tile a batch at a time, and turns their terms
// round in shared memory: each pixel gets a word with a bit for every shot that lit it.

#define BATCH 32
// The pixels of one work item.
#define OWN (BLOCK / ROWS)

// What is summed. With r = 1 / (V + background / signal):
#define COUNTS 0  // P K
#define PHOTONS 1 // P K r V
#define SLOPES 2  // P K r, and P K r r

typedef struct {
    Quad probabilities[BATCH * LANES];
    float counts[BATCH * BLOCK];
#if MIXED
    float rests[BATCH * BLOCK];
#endif
    u32 lit[BLOCK];
} Batch;

// If flags is set, adds to the outputs.
FUNCTION void sum_shots(Sizes z, int what, LOCAL Batch *batch, GLOBAL const Term *terms,
                        GLOBAL const u32 *starts, GLOBAL const u32 *all_members,
                        GLOBAL const Quad *probabilities, GLOBAL const Quad *table,
                        GLOBAL Quad *out, GLOBAL Quad *out_slopes) {
    u32 n_tiles = z.width / TILE, tile = GROUP_ID % n_tiles, block = GROUP_ID / n_tiles;
    u32 lane = ITEM % LANES, row = ITEM / LANES, column = tile * LANES + lane;
    u64 corner = (u64)(block * BLOCK + row * OWN) * (z.width / 4) + column;
    GLOBAL const u32 *members = all_members + (u64)(z.first / TILE + tile) * (z.n_shots + 1);
    Quad sums[OWN], slopes[OWN], values[OWN];
#pragma unroll
    for (u32 k = 0; k < OWN; k++) {
        sums[k] = slopes[k] = splat(0.0f);
        if (what != COUNTS) values[k] = table[corner + k * (z.width / 4)];
    }

    u32 n_members = members[0];
    for (u32 done = 0; done < n_members; done += BATCH) {
        if (ITEM < BLOCK) batch->lit[ITEM] = 0;
        SYNC();
        for (u32 member = row; member < BATCH && done + member < n_members; member += ROWS) {
            u32 shot = members[1 + done + member], end = START(block + 1, shot);
            batch->probabilities[member * LANES + lane] =
                probabilities[((u64)shot * z.pitch + z.first) / 4 + column];
            for (u32 at = START(block, shot) + lane; at < end; at += LANES) {
                Term term = terms[at];
                u32 pixel = term.pixel % BLOCK;
                batch->counts[member * BLOCK + pixel] = fabs(term.count);
#if MIXED
                // The square of r must stay within float32.
                if (what != COUNTS)
                    batch->rests[member * BLOCK + pixel] = GREATER(1e-18f, term.background / term.signal);
#endif
                set_bits(&batch->lit[pixel], 1u << member);
            }
        }
        SYNC();
#pragma unroll
        for (u32 k = 0; k < OWN; k++) {
            u32 pixel = row * OWN + k;
            for (u32 bits = batch->lit[pixel]; bits;) {
                u32 member = highest_bit(bits);
                bits ^= 1u << member;
                Quad term = splat(batch->counts[member * BLOCK + pixel]) *
                            batch->probabilities[member * LANES + lane];
#if MIXED
                if (what != COUNTS) {
                    Quad r = quad_recip(values[k] + splat(batch->rests[member * BLOCK + pixel]));
                    term = term * r;
                    if (what == SLOPES) slopes[k] = slopes[k] + term * r;
                }
#endif
                sums[k] = sums[k] + term;
            }
        }
        SYNC();
    }

#pragma unroll
    for (u32 k = 0; k < OWN; k++) {
        u64 at = corner + k * (z.width / 4);
        if (what == PHOTONS) sums[k] = sums[k] * values[k];
        out[at] = z.flags ? out[at] + sums[k] : sums[k];
        if (what == SLOPES) out_slopes[at] = z.flags ? out_slopes[at] + slopes[k] : slopes[k];
    }
}

KERNEL sum_counts(Sizes z, IN(Term, terms), IN(u32, starts), IN(u32, members),
                  IN(Quad, probabilities), OUT(Quad, sums)) {
    SHARED Batch batch;
    sum_shots(z, COUNTS, &batch, terms, starts, members, probabilities, 0, sums, 0);
}

#if MIXED
KERNEL sum_photons(Sizes z, IN(Term, terms), IN(u32, starts), IN(u32, members),
                   IN(Quad, probabilities), IN(Quad, table), OUT(Quad, sums)) {
    SHARED Batch batch;
    sum_shots(z, PHOTONS, &batch, terms, starts, members, probabilities, table, sums, 0);
}

KERNEL sum_slopes(Sizes z, IN(Term, terms), IN(u32, starts), IN(u32, members),
                  IN(Quad, probabilities), IN(Quad, tomograms), OUT(Quad, sums), OUT(Quad, slopes)) {
    SHARED Batch batch;
    sum_shots(z, SLOPES, &batch, terms, starts, members, probabilities, tomograms, sums, slopes);
}
#endif
