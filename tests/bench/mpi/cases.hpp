// What each driver of the MPI suite defines. cases.cpp starts the ranks, times these and checks their
// results.
#pragma once

#include "support/heat_strip.hpp"

#include <mpi.h>

#include <vector>

namespace driver {

int thread_level();

/// Rank 0 sends `ball` and gets it back, `trips` times. Rank 1 returns what it gets.
void ping_pong(int rank, std::vector<char> &ball, int trips);

void solve_heat(sample::HeatStrip &strip, int steps, int rank, int ranks);

} // namespace driver
