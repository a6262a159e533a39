// The published iteration's line searches. Each looks for the x >= 0 where the sum of
// p * shape / (x * shape + rest) falls to a cost, by Newton's method on the reciprocal of that sum.

// The next x, or 0 if the best is on the boundary.
FUNCTION double newton(double x, double upper, double sum, double slope, double cost) {
    double least = 1e-9 * upper;
    if (!(slope > 0.0) || (x <= 1.001 * least && sum <= cost)) return 0.0;
    return fmin(fmax(x + sum * (sum / cost - 1.0) / slope, least), upper);
}

// Finds the fluence if bit 0 of flags is set, and then each background weight if bit 1 is.
// A group for each shot, from the one that `first` names.
KERNEL search_weights(Sizes z, IN(Shot, shots), IN(double, weights), IN(Lit, all_lit),
                      IN(Pixel, pixels), IN(double, backgrounds), IN(double, background_totals),
                      IN(double, images), IN(State, states), IN(float, all_probabilities),
                      IN(u32, in_use), OUT(double, all_fitted)) {
    SHARED double scratch[SCRATCH];
    u32 index = z.first + GROUP_ID;
    Shot shot = shots[index];
    GLOBAL const Lit *lit = all_lit + shot.first_lit;
    GLOBAL const float *probabilities = all_probabilities + (u64)index * z.pitch;
    GLOBAL double *fitted = WEIGHTS_OF(all_fitted, index);
    for (u32 which = ITEM; which <= N_BACKGROUNDS; which += GROUP)
        fitted[which] = WEIGHTS_OF(weights, index)[which];
    double signal_cost = 0.0;
    for (u32 state = ITEM; state < z.n_states; state += GROUP)
        signal_cost += probabilities[state] * states[state].total;
    signal_cost = group_sum(scratch, signal_cost);

    u32 end = z.flags & 2 ? N_BACKGROUNDS + 1 : 1;
    for (u32 which = z.flags & 1 ? 0 : 1; which < end; which++) {
        double cost = which == 0 ? signal_cost : background_totals[which - 1];
        double upper = cost > 0.0 ? shot.photons / cost : 0.0, x = upper, last = 0.0;
        u32 step = 0;
        do {
            double sum = 0.0, slope = 0.0;
            for (u32 at = ITEM; at < shot.n_lit; at += GROUP) {
                u32 i = lit[at].pixel;
                Pixel pixel = pixels[i];
                double rest = background_at(z, backgrounds, fitted, i, (int)which - 1);
                for (u32 tile = 0; tile < z.pitch / TILE && pixel.orients > 0.0; tile++) {
                    if (!in_use[(u64)tile * z.n_shots + index]) continue;
                    for (u32 state = tile * TILE; state < (tile + 1) * TILE; state++) {
                        if (probabilities[state] == 0.0f) continue;
                        double tomogram = pixel.correction * sample(z, images, pixel, states[state], state);
                        double shape = which == 0 ? tomogram : backgrounds[(u64)(which - 1) * z.n_pixels + i];
                        double expected = x * shape + rest + (which == 0 ? 0.0 : fitted[0] * tomogram);
                        double ratio = shape / fmax(expected, FLOOR);
                        double term = (double)probabilities[state] * lit[at].count * ratio;
                        sum += term;
                        slope += term * ratio;
                    }
                }
            }
            sum = group_sum(scratch, sum);
            slope = group_sum(scratch, slope);
            last = x;
            x = newton(x, upper, sum, slope, cost);
        } while (++step < MOST_STEPS && x > 0.0 && fabs(x - last) > 1e-7 * x);
        if (ITEM == 0) fitted[which] = x;
        SYNC();
    }
}

// The tomograms are searched for as V. These kernels have an item for each value of the slab.
#define AT ((u64)TABLE_PIXEL * z.width + TABLE_COLUMN)
#define COST \
    (fluences[z.first + TABLE_COLUMN] * pixels[TABLE_PIXEL].correction * pixels[TABLE_PIXEL].reference)

// Starts from the answer without background, which is an upper bound. A bound of 0 ends a search.
KERNEL start_tomograms(Sizes z, IN(Pixel, pixels), IN(double, fluences), IN(float, sums),
                       OUT(float, tomograms), OUT(float, bounds)) {
    double cost = COST;
    tomograms[AT] = bounds[AT] = cost > 0.0 ? fmin(sums[AT] / cost, 1e30) : 0.0;
}

KERNEL step_tomograms(Sizes z, IN(Pixel, pixels), IN(double, fluences), IN(float, sums),
                      IN(float, slopes), OUT(float, tomograms), OUT(float, bounds), OUT(u32, unfinished)) {
    SHARED u32 any[1];
    if (ITEM == 0) any[0] = 0;
    SYNC();
    if (bounds[AT] > 0.0f) {
        double last = tomograms[AT], x = newton(last, bounds[AT], sums[AT], slopes[AT], COST);
        tomograms[AT] = x;
        // The second part is what rounding the sums to float32 can move.
        if (x > 0.0 && fabs(x - last) > 1e-5 * x + 2e-6 * sums[AT] / slopes[AT]) set_bits(any, 1u);
        else bounds[AT] = 0.0f;
    }
    SYNC();
    if (ITEM == 0 && any[0]) set_bits(unfinished, 1u);
}

// sums = fluence * W, for compress.
KERNEL weigh_tomograms(Sizes z, IN(Pixel, pixels), IN(double, fluences), IN(float, tomograms),
                       OUT(float, sums)) {
    sums[AT] = COST * tomograms[AT];
}
