// The harmonic engine's posteriors that go through the sampler: a listed shot's states, for the classes
// and the backgrounds, and any other shot's delegates, for the backgrounds alone.

// A shot's whole probability, in the units that its ranks' masses are added in.
#define WHOLE 1073741824.0f

// Decides whether a shot is listed, and lists its states or its delegates, by the rules of
// src/backend/rules.rs. A group for each shot.
KERNEL route(Sizes z, IN(ShotHeader, shots), IN(RingShot, ring_shots), IN(PackedFit, fits),
             IN(u32, still_classes), IN(float, posteriors), OUT(Listed, lists), OUT(Route, routes)) {
    SHARED double scratch[SCRATCH];
    SHARED u32 counts[GROUP], masses[RANKS], last_visits[RANKS];
    GLOBAL const float *row = posteriors + (u64)GROUP_ID * z.pitch;
    GLOBAL Listed *list = lists + (u64)GROUP_ID * z.list_pitch;
    u32 longest = still_classes[fits[GROUP_ID].state % z.n_classes] ? z.longest_still : z.longest_turning;
    u32 count = 0, place;
    if (ITEM < RANKS) masses[ITEM] = last_visits[ITEM] = 0;
    for (u32 state = ITEM; state < z.n_states; state += GROUP) count += row[state] > 0.0f;
    u32 support = group_count(scratch, counts, count, longest, &place), is_listed = support <= longest;

    float weight = shots[GROUP_ID].weight;
    u32 first = ring_shots[GROUP_ID].first_visited, first_line = first - first % LINE;
    // Neighbours in rank are added up here, since a broad posterior has few ranks for all to add to.
    u32 rank = 0, mass = 0, last_visit = 0;
    for (u32 state = ITEM; state < z.n_states && count > 0 && (is_listed || z.credits); state += GROUP) {
        float probability = row[state];
        if (probability > 0.0f && is_listed) {
            list[place].state = state;
            list[place++].value = probability;
        } else if (probability > 0.0f) {
            u32 own_rank = (max(bits_of(weight), bits_of(probability)) - bits_of(probability)) >> RANK_SHIFT;
            if (own_rank >= RANKS) continue;
            if (own_rank != rank && mass > 0) {
                add_to(&masses[rank], mass);
                raise_to(&last_visits[rank], last_visit);
                mass = last_visit = 0;
            }
            u32 line = state - state % LINE;
            u32 visit = line - first_line + (line < first_line ? z.pitch : 0) + (state - first) % LINE;
            rank = own_rank;
            mass += (u32)(probability / weight * WHOLE + 0.5f);
            last_visit = max(last_visit, visit);
        }
    }
    if (mass > 0) {
        add_to(&masses[rank], mass);
        raise_to(&last_visits[rank], last_visit);
    }
    SYNC();

    if (ITEM == 0) {
        Route route = {is_listed, is_listed ? support : 0};
        u32 whole = 0, reached = 0, seated = 0;
        for (rank = 0; rank < RANKS; rank++) whole += masses[rank];
        for (rank = 0; rank < RANKS && whole > 0; rank++) {
            reached += masses[rank];
            u32 seats = (u32)(DELEGATES * (float)reached / whole + 0.5f) - seated, visit = last_visits[rank];
            if (seats == 0) continue;
            list[route.n_members].state = (first_line + visit - visit % LINE) % z.pitch + (first + visit) % LINE;
            list[route.n_members++].value = weight * seats / DELEGATES;
            seated += seats;
        }
        routes[GROUP_ID] = route;
    }
}

// Many groups add photons to the same voxels and pixels. They do so in whole numbers of two words,
// whose sum does not depend on their order. All of the batch's photons make so many units.
#define BATCH_UNITS 1125899906842624.0

// One group finds the photons in a unit.
KERNEL find_unit(Sizes z, IN(ShotHeader, shots), IN(ShotTotals, totals), OUT(float, tally_unit)) {
    SHARED double scratch[SCRATCH];
    double photons = 0.0;
    for (u32 shot = ITEM; shot < z.n_shots; shot += GROUP) photons += shots[shot].weight * totals[shot].photons;
    photons = group_sum(scratch, photons);
    if (ITEM == 0) tally_unit[0] = fmax(photons, 1e-20) / BATCH_UNITS;
}

// The tallies are those of [t][voxel], and then of [l][pixel].
#define CLASS_TALLIES ((u64)z.n_class_tallies * z.image_size * z.image_size)

FUNCTION void tally(GLOBAL u32 *tallies, u64 at, float units) {
    u64 whole = (u64)(units + 0.5f);
    u32 low = (u32)whole, high = (u32)(whole >> 32);
    if (low > 0) high += add_to(&tallies[2 * at], low) > ~low;
    if (high > 0) add_to(&tallies[2 * at + 1], high);
}

// Shares each shot's photons out by its list. A listed shot leaves each state's signal in place of its
// probability. A group for each shot.
KERNEL share_by_list(Sizes z, IN(ShotHeader, shots), IN(double, weights), IN(Lit, lit_pixels), IN(Spot, spots),
                     IN(double, backgrounds), IN(float, images), IN(StateView, states), IN(Listed, lists),
                     IN(Route, routes), IN(float, tally_unit), OUT(u32, tallies), OUT(float, shares),
                     OUT(float, posteriors), OUT(double, background_photons)) {
    SHARED double scratch[SCRATCH];
    GLOBAL const Lit *lit = lit_pixels + shots[GROUP_ID].first_lit;
    GLOBAL const double *own = WEIGHTS_OF(weights, GROUP_ID);
    GLOBAL float *ratios = shares + (z.credits ? shots[GROUP_ID].first_term : 0);
    Route route = routes[GROUP_ID];
    u32 n_lit = route.n_members > 0 ? shots[GROUP_ID].n_lit : 0;
    int to_classes = route.is_listed && z.n_class_tallies > 0;
    float per_unit = 1.0f / tally_unit[0], signal = own[0];

    for (u32 member = 0; member < route.n_members; member++) {
        Listed listed = lists[(u64)GROUP_ID * z.list_pitch + member];
        View view = view_of(z, states, listed.state, signal);
        float probability = listed.value, photons = 0.0f;
        for (u32 at = ITEM; at < n_lit; at += GROUP) {
            Spot spot = spots[lit[at].pixel];
            if (spot.correction == 0.0f) continue;
            Tap tap = tap_of(z, images, view, spot);
            float background = background_at(z, backgrounds, own, lit[at].pixel);
            float ratio = probability * lit[at].count / expected_at(view, spot, tap, background);
            if (z.credits) ratios[at] = (member > 0 ? ratios[at] : 0.0f) + ratio;
            if (!to_classes) continue;
            Quad parts = splat(ratio * view.signal * spot.correction) * tap.parts;
            photons += spot.orients * quad_sum(parts);
            tally(tallies, tap.corner, parts.x * per_unit);
            tally(tallies, tap.corner + 1, parts.y * per_unit);
            tally(tallies, tap.corner + z.image_size, parts.z * per_unit);
            tally(tallies, tap.corner + z.image_size + 1, parts.w * per_unit);
        }
        photons = group_sum(scratch, photons);
        if (ITEM == 0 && to_classes)
            posteriors[(u64)GROUP_ID * z.pitch + listed.state] = z.is_profiled ? photons : probability * signal;
    }

    u32 n_credited = z.credits ? z.n_backgrounds : 0;
    for (u32 l = 0; l < n_credited; l++) {
        double sum = 0.0;
        for (u32 at = ITEM; at < n_lit; at += GROUP) {
            Spot spot = spots[lit[at].pixel];
            if (spot.correction == 0.0f) continue;
            u64 place = (u64)l * z.n_pixels + lit[at].pixel;
            float photons = ratios[at] * (float)(own[1 + l] * backgrounds[place]);
            sum += spot.orients * photons;
            if (z.n_background_tallies > 0) tally(tallies, CLASS_TALLIES + place, photons * per_unit);
        }
        sum = group_sum(scratch, sum);
        if (ITEM == 0) background_photons[(u64)GROUP_ID * z.n_backgrounds + l] = sum;
    }
}

// gain += photons / pattern, and likewise for the backgrounds. Leaves the tallies 0. An item for each.
KERNEL bank_tallies(Sizes z, IN(float, tally_unit), IN(float, images), IN(double, backgrounds),
                    OUT(u32, tallies), OUT(double, gain), OUT(double, background_gain)) {
    u64 at = (u64)GROUP_ID * GROUP + ITEM;
    if (at >= CLASS_TALLIES + (u64)z.n_background_tallies * z.n_pixels) return;
    u64 units = (u64)tallies[2 * at + 1] << 32 | tallies[2 * at];
    if (units == 0) return;
    tallies[2 * at] = tallies[2 * at + 1] = 0;
    double photons = (double)units * tally_unit[0];
    if (at < CLASS_TALLIES) gain[at] += photons / images[at];
    else background_gain[at - CLASS_TALLIES] += photons / backgrounds[at - CLASS_TALLIES];
}
