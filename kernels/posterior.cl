// From scores to probabilities, and what is read off those.

// Below this, float32 has no normal number for the exponential.
#define LEAST_EXPONENT -87.0f

// Exactly 0 for a state that is ruled out, whatever its score. A NaN is passed on.
FUNCTION float weight_of(float tempered, float log_prior) {
    return log_prior > NEVER && !(tempered < LEAST_EXPONENT) ? exp(tempered + log_prior) : 0.0f;
}

// Of the items that hold the greatest value, the least index.
FUNCTION u32 group_best(LOCAL double *scratch, float value, u32 index) {
    double greatest = group_max(scratch, value);
    return (u32)-group_max(scratch, value == greatest ? -(double)index : -4e9);
}

// Some states of one class: their weights' sum, and the first of the greatest weight.
typedef struct {
    float sum, greatest;
    u32 state;
} Part;

// P = weight * prior * exp(beta * score) / sum, in place of the scores and without the faint states. It also
// gives each shot its fit and occupancy at beta 1. A group for each shot.
KERNEL normalise(Sizes z, IN(ShotHeader, shots), IN(float, log_prior), IN(double, offsets),
                 OUT(float, posteriors), OUT(PackedFit, fits), OUT(float, occupancies)) {
    SHARED double scratch[SCRATCH];
    SHARED Part parts[GROUP];
    GLOBAL float *scores = posteriors + (u64)GROUP_ID * z.pitch;
    GLOBAL float *occupancy = occupancies + (u64)GROUP_ID * z.n_classes;
    float beta = shots[GROUP_ID].beta, top = NEVER;
    for (u32 state = ITEM; state < z.n_states; state += GROUP)
        if (log_prior[state] > NEVER) top = GREATER(top, scores[state]);
    // The prior goes in after the subtraction, since a score far from 0 would round it away.
    top = group_max(scratch, top);

    // Each item keeps to one class at a time, so one pass gives the tempered weights and the occupancy.
    u32 width = min(z.n_classes, (u32)GROUP), n_rows = GROUP / width, row = ITEM / width;
    float plain = 0.0f, tempered = 0.0f, score_sum = 0.0f;
    Part best = {0.0f, 0.0f, 0};
    for (u32 first_class = 0; first_class < z.n_classes; first_class += width) {
        u32 t = first_class + ITEM % width, end = row < n_rows && t < z.n_classes ? z.n_states : 0;
        Part own = {0.0f, 0.0f, t};
        for (u32 state = row * z.n_classes + t; state < end; state += n_rows * z.n_classes) {
            float score = scores[state] - top, weight = weight_of(score, log_prior[state]);
            own.sum += weight;
            score_sum += weight * score;
            if (weight > own.greatest) own.greatest = weight, own.state = state;
            if (beta != 1.0f) weight = weight_of(beta * score, log_prior[state]);
            tempered += weight;
            scores[state] = weight;
        }
        parts[ITEM] = own;
        SYNC();
        if (row == 0 && t < z.n_classes) {
            for (u32 at = ITEM + width; at < n_rows * width; at += width) {
                Part other = parts[at];
                own.sum += other.sum;
                if (other.greatest > own.greatest || (other.greatest == own.greatest && other.state < own.state))
                    own.greatest = other.greatest, own.state = other.state;
            }
            occupancy[t] = own.sum;
            plain += own.sum;
            if (own.sum > best.sum) best = own;
        }
        SYNC();
    }
    plain = group_sum(scratch, plain);
    tempered = group_sum(scratch, tempered);
    score_sum = group_sum(scratch, score_sum);
    for (u32 t = ITEM; t < z.n_classes; t += GROUP) occupancy[t] = fmin(occupancy[t] / plain, 1.0f);

    // The item that added up the likeliest class knows its best state.
    if (group_best(scratch, best.sum, best.state % z.n_classes) % GROUP == ITEM) {
        PackedFit fit = {offsets[GROUP_ID] + top + log((double)plain), best.state, fmin(best.sum / plain, 1.0f),
                         fmax(score_sum / plain - log(plain), 0.0f), 0.0f};
        fits[GROUP_ID] = fit;
    }

    // The cut falls until the weights below it add up to no more than the allowance.
    float allowance = z.negligible * tempered, next_cut = FIRST_CUT * allowance, cut, dropped;
    do {
        cut = next_cut;
        next_cut *= CUT_STEP;
        dropped = 0.0f;
        for (u32 state = ITEM; state < z.n_states; state += GROUP)
            if (scores[state] < cut) dropped += scores[state];
        dropped = group_sum(scratch, dropped);
    } while (dropped > allowance);
    float factor = shots[GROUP_ID].weight / (tempered - dropped);
    for (u32 state = ITEM; state < z.pitch; state += GROUP)
        scores[state] = state < z.n_states && scores[state] >= cut ? scores[state] * factor : 0.0f;
}

// P = 1 in the state given, and 0 elsewhere. A group for each shot.
KERNEL place(Sizes z, IN(u32, given_states), OUT(float, posteriors)) {
    for (u32 state = ITEM; state < z.pitch; state += GROUP)
        posteriors[(u64)GROUP_ID * z.pitch + state] = state == given_states[GROUP_ID];
}

// in_use[tile][shot]: whether the shot has any probability there. An item for each.
KERNEL mark(Sizes z, IN(Quad, posteriors), OUT(u32, in_use)) {
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    u32 n_tiles = z.pitch / TILE;
    if (item >= (u64)z.n_shots * n_tiles) return;
    Quad sum = splat(0.0f);
    for (u32 lane = 0; lane < LANES; lane++) sum = sum + posteriors[item * LANES + lane];
    in_use[item % n_tiles * z.n_shots + item / n_tiles] = quad_sum(sum) > 0.0f;
}

// tile_shots[tile]: the number of shots that use the tile, and then those shots. A group for each tile.
KERNEL enlist(Sizes z, IN(u32, in_use), OUT(u32, tile_shots)) {
    SHARED u32 counts[GROUP];
    GLOBAL const u32 *used = in_use + (u64)GROUP_ID * z.n_shots;
    GLOBAL u32 *users = tile_shots + (u64)GROUP_ID * (z.n_shots + 1);
    u32 run = (z.n_shots + GROUP - 1) / GROUP, end = min((ITEM + 1) * run, z.n_shots), count = 0;
    for (u32 shot = ITEM * run; shot < end; shot++) count += used[shot];
    counts[ITEM] = count;
    SYNC();
    count = 0;
    for (u32 item = 0; item < ITEM; item++) count += counts[item];
    for (u32 shot = ITEM * run; shot < end; shot++)
        if (used[shot]) users[++count] = shot;
    if (ITEM == GROUP - 1) users[0] = count;
}

// A state's signal is a sum down a column. A group takes COLUMN_RUN columns, and deals their rows out.
#define COLUMN (GROUP_ID * COLUMN_RUN + ITEM % COLUMN_RUN)
#define FOR_OWN_ROWS(row, n_rows) for (u64 row = ITEM / COLUMN_RUN; row < (n_rows); row += GROUP / COLUMN_RUN)

FUNCTION void add_columns(Sizes z, LOCAL double *parts, double part, GLOBAL double *sums) {
    parts[ITEM] = part;
    SYNC();
    if (ITEM < COLUMN_RUN) {
        for (u32 at = ITEM + COLUMN_RUN; at < GROUP; at += COLUMN_RUN) part += parts[at];
        sums[COLUMN] += part;
    }
}

// signal[state] += sum of P * the shot's signal, over the shots.
KERNEL sum_held_signal(Sizes z, IN(float, posteriors), IN(double, weights), OUT(double, signal)) {
    SHARED double parts[GROUP];
    double part = 0.0;
    FOR_OWN_ROWS(shot, z.n_shots) part += WEIGHTS_OF(weights, shot)[0] * posteriors[shot * z.pitch + COLUMN];
    add_columns(z, parts, part, signal);
}

// signal[state] += sum of the slab's merged photons, over the pixels that orient.
KERNEL sum_profiled_signal(Sizes z, IN(float, merged), IN(PixelPlace, pixels), OUT(double, signal)) {
    SHARED double parts[GROUP];
    double part = 0.0;
    FOR_OWN_ROWS(pixel, z.n_pixels) part += pixels[pixel].orients * merged[pixel * z.width + COLUMN];
    add_columns(z, parts, part, signal + z.first);
}

// Under the harmonic engine, spectral_signal[state] += sum of P * the shot's signal. A listed shot has
// left its signal in place of P, and that goes to signal[state].
KERNEL sum_signals(Sizes z, IN(float, posteriors), IN(RingShot, ring_shots), IN(Route, routes),
                   OUT(double, signal), OUT(double, spectral_signal)) {
    SHARED double parts[2 * GROUP];
    float listed = 0.0f, spectral = 0.0f;
    FOR_OWN_ROWS(shot, z.n_shots) {
        float value = posteriors[shot * z.pitch + COLUMN];
        if (routes[shot].is_listed) listed += value;
        else spectral += value * ring_shots[shot].signal;
    }
    add_columns(z, parts, listed, signal);
    add_columns(z, parts + GROUP, spectral, spectral_signal);
}
