// From a batch's lit pixels to its terms, and from the terms' shares to the backgrounds.

// The expected count where V is 1, in its two parts.
#define SIGNAL(pixel, weights) ((weights)[0] * pixels[pixel].correction * levels[pixel].reference)
#define BACKGROUND(pixel, weights) fmax(background_at(z, backgrounds, weights, pixel), FLOOR)

// offset = sum of K log T, less the sum of T, where V is 1. It also makes the terms, and finds where
// each block's start. A group for each shot.
KERNEL prepare(Sizes z, IN(ShotHeader, shots), IN(double, weights), IN(Lit, lit_pixels),
               IN(PixelPlace, pixels), IN(PixelLevel, levels), IN(double, backgrounds), OUT(Term, terms),
               OUT(u32, starts), OUT(double, offsets)) {
    SHARED double scratch[SCRATCH];
    ShotHeader shot = shots[GROUP_ID];
    GLOBAL const Lit *lit = lit_pixels + shot.first_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    double offset = 0.0;
    for (u32 at = ITEM; at < shot.n_lit; at += GROUP) {
        Term term;
        term.pixel = lit[at].pixel;
        PixelPlace pixel = pixels[term.pixel];
        double count = pixel.correction > 0.0 && (MIXED || own[0] > 0.0) ? lit[at].count : 0;
        double base = SIGNAL(term.pixel, own);
#if MIXED
        double background = BACKGROUND(term.pixel, own);
        term.signal = fmax(base / (base + background), 1e-30);
        term.background = fmax(background / (base + background), 1e-30);
        base += background;
#endif
        term.count = pixel.orients > 0.0 ? count : -count;
        if (term.count > 0.0f) offset += count * log(base);
        terms[shot.first_term + at] = term;
    }
    for (u32 block = ITEM; block <= z.n_blocks; block += GROUP) {
        u32 low = 0, high = shot.n_lit;
        while (low < high) {
            u32 middle = (low + high) / 2;
            if (lit[middle].pixel < block * BLOCK) low = middle + 1;
            else high = middle;
        }
        START(block, GROUP_ID) = shot.first_term + low;
    }
    offset = group_sum(scratch, offset);
    if (ITEM == 0) offsets[GROUP_ID] = offset - shot.expected;
}

#if BACKGROUNDS
// Terms that a row of items works on at once.
#define ROW_TERMS 4

// shares[term] += sum of P / (signal * V + background) over the slab. A group for each shot. A row of
// items reads a tile of a term's values side by side.
KERNEL share(Sizes z, IN(ShotHeader, shots), IN(Term, terms), IN(Quad, table), IN(Quad, posteriors),
             IN(u32, in_use), OUT(float, shares)) {
    SHARED float parts[ROWS * ROW_TERMS * (LANES + 1)];
    u32 lane = ITEM % LANES, first_own = ITEM / LANES * ROW_TERMS;
    u32 first = shots[GROUP_ID].first_term, end = first + shots[GROUP_ID].n_lit;
    GLOBAL const Quad *row = posteriors + ((u64)GROUP_ID * z.pitch + z.first) / 4;
    for (; first < end; first += ROWS * ROW_TERMS) {
        Term own[ROW_TERMS];
        float sums[ROW_TERMS];
        UNROLL for (u32 k = 0; k < ROW_TERMS; k++) {
            own[k] = terms[min(first + first_own + k, end - 1)];
            sums[k] = 0.0f;
        }
        for (u32 tile = 0; tile < z.width / TILE; tile++) {
            if (!in_use[(u64)(z.first / TILE + tile) * z.n_shots + GROUP_ID]) continue;
            Quad probabilities = row[tile * LANES + lane];
            if (quad_sum(probabilities) == 0.0f) continue;
            UNROLL for (u32 k = 0; k < ROW_TERMS; k++) {
                Quad value = table[(u64)own[k].pixel * (z.width / 4) + tile * LANES + lane];
                Quad expected = splat(own[k].signal) * value + splat(own[k].background);
                sums[k] += quad_sum(probabilities * quad_recip(expected));
            }
        }
        UNROLL for (u32 k = 0; k < ROW_TERMS; k++) parts[(first_own + k) * (LANES + 1) + lane] = sums[k];
        SYNC();
        if (ITEM < ROWS * ROW_TERMS && first + ITEM < end) {
            float sum = z.first > 0 ? shares[first + ITEM] : 0.0f;
            for (u32 at = 0; at < LANES; at++) sum += parts[ITEM * (LANES + 1) + at];
            shares[first + ITEM] = sum;
        }
        SYNC();
    }
}

// Turns each share into the sum of P K / T, and counts each background's photons on the pixels that
// orient. A group for each shot.
KERNEL credit(Sizes z, IN(ShotHeader, shots), IN(double, weights), IN(Term, terms), IN(PixelPlace, pixels),
              IN(PixelLevel, levels), IN(double, backgrounds), OUT(float, shares),
              OUT(double, background_photons)) {
    SHARED double scratch[SCRATCH];
    u32 first = shots[GROUP_ID].first_term + ITEM;
    u32 end = shots[GROUP_ID].first_term + shots[GROUP_ID].n_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    for (u32 at = first; at < end; at += GROUP) {
        u32 pixel = terms[at].pixel;
        shares[at] *= fabs(terms[at].count) / (SIGNAL(pixel, own) + BACKGROUND(pixel, own));
    }
    for (u32 l = 0; l < N_BACKGROUNDS; l++) {
        double sum = 0.0;
        for (u32 at = first; at < end; at += GROUP)
            if (terms[at].count > 0.0f)
                sum += shares[at] * backgrounds[(u64)l * z.n_pixels + terms[at].pixel];
        sum = group_sum(scratch, sum);
        if (ITEM == 0) background_photons[(u64)GROUP_ID * N_BACKGROUNDS + l] = own[1 + l] * sum;
    }
}

// background_gain[l][pixel] += sum of b P K / T over the shots. A group for each pixel.
KERNEL gather_backgrounds(Sizes z, IN(double, weights), IN(Term, terms), IN(u32, starts),
                          IN(float, shares), OUT(double, background_gain)) {
    SHARED double scratch[SCRATCH];
    u32 pixel = GROUP_ID;
    for (u32 l = 0; l < N_BACKGROUNDS; l++) {
        double sum = 0.0;
        for (u32 shot = ITEM; shot < z.n_shots; shot += GROUP) {
            u32 low = START(pixel / BLOCK, shot), high = START(pixel / BLOCK + 1, shot);
            while (low < high) {
                u32 middle = (low + high) / 2, found = terms[middle].pixel;
                if (found == pixel) sum += WEIGHTS_OF(weights, shot)[1 + l] * shares[middle];
                if (found <= pixel) low = middle + 1;
                if (found >= pixel) high = middle;
            }
        }
        sum = group_sum(scratch, sum);
        if (ITEM == 0) background_gain[(u64)l * z.n_pixels + pixel] += sum;
    }
}
#endif
