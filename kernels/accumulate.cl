// merged[pixel][state] += sum of P K V / (V + background / signal) over the shots, for a slab. Unless
// MIXED, that is the sum of P K.
//
// A group owns a block of pixels and a tile of states, and holds their sums in registers, so nothing
// is added atomically. It takes the shots that use the tile a bundle at a time, and turns their terms
// round in shared memory: each pixel gets a word with a bit for every shot that lit it.

// Shots in a bundle: the bits of a word.
#define BUNDLE 32
// The pixels of one work item.
#define OWN (BLOCK / ROWS)
// Keeps P K / (V + background / signal) within float32 where V is 0.
#define LEAST_REST 1e-18f

KERNEL merge(Sizes z, IN(Term, terms), IN(u32, starts), IN(u32, tile_shots), IN(Quad, posteriors),
             IN(Quad, table), OUT(Quad, merged)) {
    SHARED Quad probabilities[BUNDLE * LANES];
    SHARED float counts[BUNDLE * BLOCK];
    SHARED u32 lit[BLOCK];
    u32 n_tiles = z.width / TILE, tile = GROUP_ID % n_tiles, block = GROUP_ID / n_tiles;
    u32 lane = ITEM % LANES, row = ITEM / LANES, column = tile * LANES + lane;
    u64 corner = (u64)(block * BLOCK + row * OWN) * (z.width / 4) + column;
    GLOBAL const u32 *users = tile_shots + (u64)(z.first / TILE + tile) * (z.n_shots + 1);
    Quad sums[OWN];
    UNROLL for (u32 k = 0; k < OWN; k++) sums[k] = splat(0.0f);
#if MIXED
    SHARED float rests[BUNDLE * BLOCK];
    Quad values[OWN];
    UNROLL for (u32 k = 0; k < OWN; k++) values[k] = table[corner + k * (z.width / 4)];
#endif

    u32 n_users = users[0];
    for (u32 done = 0; done < n_users; done += BUNDLE) {
        if (ITEM < BLOCK) lit[ITEM] = 0;
        SYNC();
        for (u32 place = row; place < BUNDLE && done + place < n_users; place += ROWS) {
            u32 shot = users[1 + done + place], end = START(block + 1, shot);
            probabilities[place * LANES + lane] = posteriors[((u64)shot * z.pitch + z.first) / 4 + column];
            for (u32 at = START(block, shot) + lane; at < end; at += LANES) {
                Term term = terms[at];
                u32 pixel = term.pixel % BLOCK;
                counts[place * BLOCK + pixel] = fabs(term.count);
#if MIXED
                rests[place * BLOCK + pixel] = GREATER(LEAST_REST, term.background / term.signal);
#endif
                set_bits(&lit[pixel], 1u << place);
            }
        }
        SYNC();
        UNROLL for (u32 k = 0; k < OWN; k++) {
            u32 pixel = row * OWN + k;
            for (u32 bits = lit[pixel]; bits;) {
                u32 place = highest_bit(bits);
                bits ^= 1u << place;
                Quad term = splat(counts[place * BLOCK + pixel]) * probabilities[place * LANES + lane];
#if MIXED
                term = term * quad_recip(values[k] + splat(rests[place * BLOCK + pixel]));
#endif
                sums[k] = sums[k] + term;
            }
        }
        SYNC();
    }

    UNROLL for (u32 k = 0; k < OWN; k++) {
#if MIXED
        sums[k] = sums[k] * values[k];
#endif
        u64 at = corner + k * (z.width / 4);
        merged[at] = z.has_merged ? merged[at] + sums[k] : sums[k];
    }
}
