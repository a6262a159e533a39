// The harmonic engine's steps around its products: photons onto the rings, and the ways into and out
// of strips.

FUNCTION float worth_at(Sizes z, GLOBAL const float *worths, u32 pixel) {
    return z.n_backgrounds > 0 ? worths[pixel] : 1.0f;
}

// offset = the shot's own, plus the sum of K log T for the reference. It also counts the shot's
// photons. A group for each shot.
KERNEL survey(Sizes z, IN(ShotHeader, shots), IN(RingShot, ring_shots), IN(double, weights),
              IN(Lit, lit_pixels), IN(Spot, spots), IN(float, bases), IN(float, worths),
              IN(double, backgrounds), OUT(double, offsets), OUT(ShotTotals, totals)) {
    SHARED double scratch[SCRATCH];
    GLOBAL const Lit *lit = lit_pixels + shots[GROUP_ID].first_lit;
    u32 n_lit = shots[GROUP_ID].n_lit;
    float signal = ring_shots[GROUP_ID].signal, orienting = 0.0f, merging = 0.0f, photons = 0.0f;
    double offset = 0.0;
    for (u32 at = ITEM; at < n_lit; at += GROUP) {
        u32 pixel = lit[at].pixel;
        Spot spot = spots[pixel];
        if (spot.correction == 0.0f) continue;
        float count = lit[at].count, value = count * worth_at(z, worths, pixel), base = bases[pixel];
        photons += count;
        merging += value;
        if (spot.orients == 0.0f) continue;
        orienting += value;
        if (z.n_backgrounds > 0) {
            float background = background_at(z, backgrounds, WEIGHTS_OF(weights, GROUP_ID), pixel);
            base = log(signal * base + background + (float)FLOOR);
        }
        offset += count * base;
    }
    ShotTotals found;
    found.orienting = group_sum(scratch, orienting);
    found.merging = group_sum(scratch, merging);
    found.photons = group_sum(scratch, photons);
    offset = group_sum(scratch, offset);
    if (ITEM == 0) {
        totals[GROUP_ID] = found;
        offsets[GROUP_ID] = ring_shots[GROUP_ID].offset + offset;
    }
}

// samples[shot][part][fold] = the shot's photons on the rings, of the pixels that orient or, if
// z.merges, of all in use. A group for each shot and each BAND of folds.
//
// A fold is the four samples of a ring at phi, pi - phi, pi + phi and -phi. Its parts are their sums
// with the signs of cos m phi for even and for odd m, and then of sin m phi. So a quarter of the ring
// is left to transform.
//
// Photons are added as whole numbers, whose sum does not depend on their order.
KERNEL spread(Sizes z, IN(ShotHeader, shots), IN(Lit, lit_pixels), IN(Spot, spots), IN(RingTap, ring_taps),
              IN(float, worths), IN(ShotTotals, totals), OUT(float, samples)) {
    SHARED u32 band[4 * BAND];
    u32 n_bands = (z.n_folds + BAND - 1) / BAND, shot = GROUP_ID / n_bands;
    u32 first = GROUP_ID % n_bands * BAND, n_folds = min((u32)BAND, z.n_folds - first);
    for (u32 at = ITEM; at < 4 * n_folds; at += GROUP) band[at] = 0;
    SYNC();

    // All of the shot's photons make half of what a word holds.
    float unit = fmax(z.merges ? totals[shot].merging : totals[shot].orienting, 1e-20f) / 2147483648.0f;
    float per_unit = 1.0f / unit;
    GLOBAL const Lit *lit = lit_pixels + shots[shot].first_lit;
    u32 n_lit = shots[shot].n_lit;
    for (u32 at = ITEM; at < n_lit; at += GROUP) {
        u32 pixel = lit[at].pixel;
        if ((z.merges ? spots[pixel].correction : spots[pixel].orients) == 0.0f) continue;
        float units = lit[at].count * worth_at(z, worths, pixel) * per_unit;
        UNROLL for (u32 corner = 0; corner < 4; corner++) {
            RingTap tap = ring_taps[4 * (u64)pixel + corner];
            // A sample before the band wraps round to a large number.
            u32 place = tap.sample - 4 * first;
            if (place < 4 * n_folds) add_to(&band[place], (u32)(tap.weight * units + 0.5f));
        }
    }
    SYNC();

    GLOBAL float *parts = samples + 4 * (u64)shot * z.n_folds + first;
    for (u32 fold = ITEM; fold < n_folds; fold += GROUP) {
        float a = unit * band[4 * fold], b = unit * band[4 * fold + 1];
        float c = unit * band[4 * fold + 2], d = unit * band[4 * fold + 3];
        parts[fold] = (a + d) + (b + c);
        parts[z.n_folds + fold] = (a + d) - (b + c);
        parts[2 * z.n_folds + fold] = (a - d) - (b - c);
        parts[3 * z.n_folds + fold] = (a - d) + (b - c);
    }
}

// Under background, spectra += sum of factor * mending, over the backgrounds and the lift. The factors
// are in strips too. An item for each four shots of a row.
KERNEL mend(Sizes z, IN(Quad, mending_factors), IN(float, mendings), OUT(Quad, spectra)) {
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    u32 line = item / (STRIP / 4), strip = line / SPECTRUM_ROWS, n_parts = z.n_backgrounds + 1;
    if (strip * STRIP >= z.n_shots) return;
    Quad sum = spectra[item];
    for (u32 part = 0; part < n_parts; part++) {
        float mending = mendings[(u64)(z.merges * n_parts + part) * SPECTRUM_ROWS + line % SPECTRUM_ROWS];
        sum = sum + splat(mending) * mending_factors[(strip * n_parts + part) * (STRIP / 4) + ITEM % (STRIP / 4)];
    }
    spectra[item] = sum;
}

// The next two kernels turn a patch of SIDE shots and a tile of states round in shared memory.
#define PATCH (TILE * (SIDE + 1))
#define FIRST_SHOT (GROUP_ID / (z.pitch / TILE) * SIDE)
#define FIRST_STATE (GROUP_ID % (z.pitch / TILE) * TILE)
#define PATCH_START (((u64)(FIRST_SHOT / STRIP) * z.n_states + FIRST_STATE) * STRIP + FIRST_SHOT % STRIP)

// score = (product + signal * slope) * sharpness
KERNEL complete(Sizes z, IN(float, by_state), IN(RingShot, ring_shots), IN(float, slopes),
                OUT(float, posteriors)) {
    SHARED float patch[PATCH];
    u32 first_shot = FIRST_SHOT, first_state = FIRST_STATE;
    GLOBAL const float *products = by_state + PATCH_START + ITEM % SIDE;
    for (u32 state = ITEM / SIDE; state < TILE; state += GROUP / SIDE)
        patch[state * (SIDE + 1) + ITEM % SIDE] = first_state + state < z.n_states ? products[state * STRIP] : 0.0f;
    SYNC();
    u32 state = first_state + ITEM % TILE;
    for (u32 shot = ITEM / TILE; shot < SIDE && first_shot + shot < z.n_shots; shot += GROUP / TILE) {
        GLOBAL const RingShot *own = ring_shots + first_shot + shot;
        posteriors[(u64)(first_shot + shot) * z.pitch + state] =
            (patch[ITEM % TILE * (SIDE + 1) + shot] + own->signal * slopes[state]) * own->sharpness;
    }
}

// by_state = P, or 0 for the shots that are listed and for those that fill up the last strip.
KERNEL lay_out(Sizes z, IN(float, posteriors), IN(Route, routes), OUT(float, by_state)) {
    SHARED float patch[PATCH];
    u32 first_shot = FIRST_SHOT, first_state = FIRST_STATE;
    for (u32 at = ITEM / TILE; at < SIDE; at += GROUP / TILE) {
        u32 shot = first_shot + at;
        int is_added = shot < z.n_shots && !routes[shot].is_listed;
        patch[ITEM % TILE * (SIDE + 1) + at] =
            is_added ? posteriors[(u64)shot * z.pitch + first_state + ITEM % TILE] : 0.0f;
    }
    SYNC();
    GLOBAL float *out = by_state + PATCH_START + ITEM % SIDE;
    for (u32 state = ITEM / SIDE; state < TILE && first_state + state < z.n_states; state += GROUP / SIDE)
        out[state * STRIP] = patch[state * (SIDE + 1) + ITEM % SIDE];
}

// spectral_sums[t][m][ring] += sum of spectrum * conjugate of harmonics, from the four real products of
// each piece. An item for each sum.
KERNEL add_pieces(Sizes z, IN(float, pieces), OUT(double, spectral_sums)) {
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    u32 line = item / z.n_rings, t = line / z.n_harmonics, m = line % z.n_harmonics;
    if (t >= z.n_classes) return;
    float re = 0.0f, im = 0.0f;
    for (u32 piece = 0; piece * PIECE < z.n_shots; piece++) {
        u64 row = (u64)piece * HARMONIC_ROWS + 2 * m * z.n_classes + t;
        GLOBAL const float *by_re = pieces + 2 * (row * z.n_rings + item % z.n_rings);
        GLOBAL const float *by_im = by_re + 2 * (u64)z.n_classes * z.n_rings;
        re += by_re[0] + by_im[1];
        im += by_re[1] - by_im[0];
    }
    spectral_sums[2 * item] += re;
    spectral_sums[2 * item + 1] += im;
}
