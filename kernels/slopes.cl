// The sums of P K q and P K q q that the classic searches need, in float64. Here q = d log T / dx for
// the value x that is searched for, and T is taken at the trial weights.

// The first member whose shot, or state, is at least `key`. They are in that order.
FUNCTION u32 first_member(Sizes z, GLOBAL const Member *members, int by_state, u32 key) {
    u32 low = 0, high = z.n_members;
    while (low < high) {
        u32 middle = (low + high) / 2;
        if ((by_state ? members[middle].state : members[middle].shot) < key) low = middle + 1;
        else high = middle;
    }
    return low;
}

// x is a shot's signal or one of its background weights. The sums are over its members and the
// pixels that orient. A group for each shot.
KERNEL sum_weight_slopes(Sizes z, IN(Member, members), IN(ShotHeader, shots), IN(double, trial_weights),
                         IN(Lit, lit_pixels), IN(PixelPlace, pixels), IN(double, backgrounds),
                         IN(double, patterns), IN(StateView, states), OUT(SlopeSums, weight_slopes)) {
    SHARED double scratch[SCRATCH];
    u32 first = first_member(z, members, 0, GROUP_ID), end = first_member(z, members, 0, GROUP_ID + 1);
    u32 n_lit = first < end ? shots[GROUP_ID].n_lit : 0, which = z.searched_weight;
    GLOBAL const Lit *lit = lit_pixels + shots[GROUP_ID].first_lit;
    GLOBAL const double *own = WEIGHTS_OF(trial_weights, GROUP_ID);
    double linear = 0.0, square = 0.0;
    for (u32 at = ITEM; at < n_lit; at += GROUP) {
        u32 i = lit[at].pixel;
        PixelPlace pixel = pixels[i];
        if (pixel.orients == 0.0) continue;
        double background = background_at(z, backgrounds, own, i);
        for (u32 member = first; member < end; member++) {
            u32 state = members[member].state;
            double tomogram = pixel.correction * sample(z, patterns, pixel, states[state], state);
            double shape = which == 0 ? tomogram : backgrounds[(u64)(which - 1) * z.n_pixels + i];
            double q = shape / fmax(own[0] * tomogram + background, FLOOR);
            double term = (double)members[member].probability * lit[at].count * q;
            linear += term;
            square += term * q;
        }
    }
    linear = group_sum(scratch, linear);
    square = group_sum(scratch, square);
    if (ITEM == 0) {
        weight_slopes[GROUP_ID].linear += linear;
        weight_slopes[GROUP_ID].square += square;
    }
}

// x is a state's tomogram on a pixel, so T = signal * x + background. A group for each state from
// z.first on. A frame lights a pixel only once, so a barrier between members keeps the items apart.
KERNEL sum_tomogram_slopes(Sizes z, IN(Member, members), IN(ShotHeader, shots), IN(double, trial_weights),
                           IN(Lit, lit_pixels), IN(double, backgrounds), IN(double, tomograms),
                           OUT(SlopeSums, tomogram_slopes)) {
    u32 state = z.first + GROUP_ID, end = first_member(z, members, 1, state + 1);
    for (u32 member = first_member(z, members, 1, state); member < end; member++) {
        u32 shot = members[member].shot;
        GLOBAL const Lit *lit = lit_pixels + shots[shot].first_lit;
        GLOBAL const double *own = WEIGHTS_OF(trial_weights, shot);
        for (u32 at = ITEM; at < shots[shot].n_lit; at += GROUP) {
            u64 place = (u64)GROUP_ID * z.n_pixels + lit[at].pixel;
            if (!(tomograms[place] > 0.0)) continue;
            double expected = own[0] * tomograms[place] + background_at(z, backgrounds, own, lit[at].pixel);
            double q = own[0] / fmax(expected, FLOOR);
            double term = (double)members[member].probability * lit[at].count * q;
            tomogram_slopes[place].linear += term;
            tomogram_slopes[place].square += term * q;
        }
        SYNC();
    }
}
