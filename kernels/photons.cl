// From a chunk's lit pixels to its terms, and from the terms' shares to the backgrounds.

// The expected count where V is 1, in its two parts.
#define SIGNAL(pixel, weights) ((weights)[0] * (pixel).correction * (pixel).reference)
#define BACKGROUND(index, weights) fmax(background_at(z, backgrounds, weights, index, -1), FLOOR)

// A group for each shot. Its offset is its log-likelihood where V is 1.
KERNEL prepare(Sizes z, IN(Shot, shots), IN(double, weights), IN(Lit, all_lit), IN(Pixel, pixels),
               IN(double, backgrounds), OUT(Term, terms), OUT(u32, starts), OUT(double, offsets)) {
    SHARED double scratch[SCRATCH];
    Shot shot = shots[GROUP_ID];
    GLOBAL const Lit *lit = all_lit + shot.first_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    double offset = 0.0;
    for (u32 at = ITEM; at < shot.n_lit; at += GROUP) {
        Term term;
        term.pixel = lit[at].pixel;
        Pixel pixel = pixels[term.pixel];
        double count = pixel.correction > 0.0 && own[0] > 0.0 ? lit[at].count : 0;
        double base = SIGNAL(pixel, own);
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
// shares[term] += sum of P / (signal * V + background) over the slab. A group for each shot.
KERNEL share(Sizes z, IN(Shot, shots), IN(Term, terms), IN(Quad, table), IN(Quad, probabilities),
             IN(u32, in_use), OUT(float, shares)) {
    Shot shot = shots[GROUP_ID];
    GLOBAL const Quad *row = probabilities + ((u64)GROUP_ID * z.pitch + z.first) / 4;
    for (u32 at = shot.first_term + ITEM; at < shot.first_term + shot.n_lit; at += GROUP) {
        Term term = terms[at];
        GLOBAL const Quad *values = table + (u64)term.pixel * (z.width / 4);
        Quad sum = splat(0.0f);
        for (u32 tile = 0; tile < z.width / TILE; tile++) {
            if (!in_use[(u64)(z.first / TILE + tile) * z.n_shots + GROUP_ID]) continue;
            for (u32 quad = tile * LANES; quad < (tile + 1) * LANES; quad++)
                if (quad_sum(row[quad]) > 0.0f)
                    sum = sum + row[quad] * quad_recip(splat(term.signal) * values[quad] +
                                                       splat(term.background));
        }
        shares[at] = (z.first > 0 ? shares[at] : 0.0f) + quad_sum(sum);
    }
}

// Turns each share into the sum of P K / T, and counts each background's photons on the pixels that
// orient. A group for each shot.
KERNEL credit(Sizes z, IN(Shot, shots), IN(double, weights), IN(Term, terms), IN(Pixel, pixels),
              IN(double, backgrounds), OUT(float, shares), OUT(double, photons)) {
    SHARED double scratch[SCRATCH];
    u32 first = shots[GROUP_ID].first_term + ITEM;
    u32 end = shots[GROUP_ID].first_term + shots[GROUP_ID].n_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    for (u32 at = first; at < end; at += GROUP) {
        u32 pixel = terms[at].pixel;
        shares[at] *= fabs(terms[at].count) / (SIGNAL(pixels[pixel], own) + BACKGROUND(pixel, own));
    }
    for (u32 l = 0; l < N_BACKGROUNDS; l++) {
        double sum = 0.0;
        for (u32 at = first; at < end; at += GROUP)
            if (terms[at].count > 0.0f)
                sum += shares[at] * backgrounds[(u64)l * z.n_pixels + terms[at].pixel];
        sum = group_sum(scratch, sum);
        if (ITEM == 0) photons[(u64)GROUP_ID * N_BACKGROUNDS + l] = own[1 + l] * sum;
    }
}

// gain[half set][l][pixel] += sum of b P K / T over the shots. A group for each pixel.
KERNEL gather_backgrounds(Sizes z, IN(double, weights), IN(Term, terms), IN(u32, starts),
                          IN(float, shares), OUT(double, gain)) {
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
        if (ITEM == 0) gain[(u64)(z.half_set * N_BACKGROUNDS + l) * z.n_pixels + pixel] += sum;
    }
}
#endif
