// From scores to probabilities, and what is read off those.

// Mirrored in src/backend/gpu/records.rs.
typedef struct {
    double log_likelihood;
    u32 state;
    float probability, mutual_information, unused;
} Fit;

// Exactly 0 for a state that is ruled out, whatever its score.
FUNCTION float weight_of(float tempered, float log_prior) {
    return log_prior > NEVER ? exp(tempered + log_prior) : 0.0f;
}

// Of the items that hold the greatest value, the least index.
FUNCTION u32 group_best(LOCAL double *scratch, float value, u32 index) {
    double greatest = group_max(scratch, value);
    return (u32)-group_max(scratch, value == greatest ? -(double)index : -4e9);
}

// Gives each shot its fit and occupancy at beta 1, and puts its tempered probabilities in place of
// its scores. A group for each shot.
KERNEL normalise(Sizes z, IN(Shot, shots), IN(float, log_prior), IN(double, offsets),
                 OUT(float, all_scores), OUT(Fit, fits), OUT(float, all_occupancy)) {
    SHARED double scratch[SCRATCH];
    GLOBAL float *scores = all_scores + (u64)GROUP_ID * z.pitch;
    GLOBAL float *occupancy = all_occupancy + (u64)GROUP_ID * z.n_classes;
    float beta = shots[GROUP_ID].beta, top = NEVER;
    for (u32 state = ITEM; state < z.n_states; state += GROUP)
        if (log_prior[state] > NEVER) top = GREATER(top, scores[state]);
    // The prior goes in after the subtraction, since a score far from 0 would round it away.
    top = group_max(scratch, top);

    float plain = 0.0f, tempered = 0.0f, score_sum = 0.0f;
    for (u32 state = ITEM; state < z.n_states; state += GROUP) {
        float score = scores[state] - top, weight = weight_of(score, log_prior[state]);
        plain += weight;
        score_sum += weight * score;
        tempered += weight_of(beta * score, log_prior[state]);
    }
    plain = group_sum(scratch, plain);
    tempered = group_sum(scratch, tempered);
    score_sum = group_sum(scratch, score_sum);

    float greatest = 0.0f;
    u32 best = 0;
    for (u32 t = ITEM; t < z.n_classes; t += GROUP) {
        float sum = 0.0f;
        for (u32 state = t; state < z.n_states; state += z.n_classes)
            sum += weight_of(scores[state] - top, log_prior[state]);
        occupancy[t] = sum / plain;
        if (sum > greatest) greatest = sum, best = t;
    }
    u32 best_class = group_best(scratch, greatest, best);

    greatest = 0.0f;
    best = best_class;
    for (u32 state = best_class + ITEM * z.n_classes; state < z.n_states; state += GROUP * z.n_classes) {
        float weight = weight_of(scores[state] - top, log_prior[state]);
        if (weight > greatest) greatest = weight, best = state;
    }
    best = group_best(scratch, greatest, best);
    if (ITEM == 0) {
        Fit fit = {offsets[GROUP_ID] + top + log((double)plain), best,
                   fmin(occupancy[best_class], 1.0f), fmax(score_sum / plain - log(plain), 0.0f), 0.0f};
        fits[GROUP_ID] = fit;
    }

    float cut = z.negligible / z.n_states;
    for (u32 state = ITEM; state < z.pitch; state += GROUP) {
        float probability = weight_of(beta * (scores[state] - top), log_prior[state]) / tempered;
        scores[state] = probability >= cut ? probability : 0.0f;
    }
}

// Gives each shot all its probability in one state. A group for each shot.
KERNEL place(Sizes z, IN(u32, given), OUT(float, probabilities)) {
    for (u32 state = ITEM; state < z.pitch; state += GROUP)
        probabilities[(u64)GROUP_ID * z.pitch + state] = state == given[GROUP_ID];
}

// in_use[tile][shot]: whether the shot has any probability there. An item for each.
KERNEL mark(Sizes z, IN(Quad, probabilities), OUT(u32, in_use)) {
    u64 item = (u64)GROUP_ID * GROUP + ITEM;
    u32 n_tiles = z.pitch / TILE;
    if (item >= (u64)z.n_shots * n_tiles) return;
    Quad sum = splat(0.0f);
    for (u32 lane = 0; lane < LANES; lane++) sum = sum + probabilities[item * LANES + lane];
    in_use[item % n_tiles * z.n_shots + item / n_tiles] = quad_sum(sum) > 0.0f;
}

// members[tile]: the number of shots that use the tile, and then those shots. A group for each tile.
KERNEL enlist(Sizes z, IN(u32, in_use), OUT(u32, all_members)) {
    SHARED u32 counts[GROUP];
    GLOBAL const u32 *used = in_use + (u64)GROUP_ID * z.n_shots;
    GLOBAL u32 *members = all_members + (u64)GROUP_ID * (z.n_shots + 1);
    u32 run = (z.n_shots + GROUP - 1) / GROUP, end = min((ITEM + 1) * run, z.n_shots), count = 0;
    for (u32 shot = ITEM * run; shot < end; shot++) count += used[shot];
    counts[ITEM] = count;
    SYNC();
    count = 0;
    for (u32 item = 0; item < ITEM; item++) count += counts[item];
    for (u32 shot = ITEM * run; shot < end; shot++)
        if (used[shot]) members[++count] = shot;
    if (ITEM == GROUP - 1) members[0] = count;
}

// Mirrored in src/backend/gpu/records.rs.
typedef struct {
    u32 n_rows, n_columns;
    // From one row's weight to the next, or 0 for no weights.
    u32 weight_step;
    u32 first_sum;
} Matrix;

// sums[column] += sum of weight[row] * values[row][column]. A group for each COLUMN_RUN columns.
KERNEL sum_columns(Matrix matrix, IN(float, values), IN(double, weights), OUT(double, sums)) {
    SHARED double parts[GROUP];
    u32 column = GROUP_ID * COLUMN_RUN + ITEM % COLUMN_RUN;
    double sum = 0.0;
    if (column < matrix.n_columns)
        for (u64 row = ITEM / COLUMN_RUN; row < matrix.n_rows; row += GROUP / COLUMN_RUN)
            sum += (matrix.weight_step ? weights[row * matrix.weight_step] : 1.0) *
                   values[row * matrix.n_columns + column];
    parts[ITEM] = sum;
    SYNC();
    if (ITEM < COLUMN_RUN && column < matrix.n_columns) {
        for (u32 at = ITEM + COLUMN_RUN; at < GROUP; at += COLUMN_RUN) sum += parts[at];
        sums[matrix.first_sum + column] += sum;
    }
}
