// The timed loops. Each mirrors its namesake in ../worker.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

using Numbers = std::vector<uint32_t>;

// Makes the compiler assume that anything may have read or written memory through `p`.
inline void escape(const void* p) { asm volatile("" : : "r"(p) : "memory"); }

inline size_t hidden(size_t n) {
  asm volatile("" : "+r"(n));
  return n;
}

inline void* written(void* p, uint64_t tag) {
  if (!p) std::abort();
  *static_cast<uint64_t*>(p) = tag;
  escape(p);
  return p;
}

inline bool read_number(uint32_t& n) { return std::fread(&n, sizeof n, 1, stdin) == 1; }

inline void answer(long long n) {
  std::printf("%lld\n", n);
  std::fflush(stdout);
}

// Waits while the driver notes what is resident, none of which is the contestant's yet.
inline void ready() {
  answer(0);
  if (uint32_t start; !read_number(start)) std::abort();
}

template <class Work>
long long timed(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::nanoseconds(std::chrono::steady_clock::now() - start).count();
}

// Answers each count on standard input with `time(rounds)`.
template <class Time>
void serve_rounds(Time time) {
  for (uint32_t rounds; read_number(rounds);) answer(time(rounds));
  std::_Exit(0);  // Boost's destructors can take longer than the work.
}

template <class Round>
void serve(Round round) {
  serve_rounds([&](uint32_t rounds) {
    return timed([&] {
      while (rounds--) round();
    });
  });
}

template <class Chunks>
[[gnu::noinline]] void batch(Chunks& chunks, void** slots, const uint32_t* order, size_t live) {
  escape(&chunks);
  for (size_t i = 0; i < live; ++i) slots[i] = chunks.take(i);
  for (size_t i = 0; i < live; ++i) chunks.give(slots[order[i]]);
}

template <class Chunks>
[[gnu::noinline]] void fresh(size_t count) {
  Chunks chunks;
  escape(&chunks);
  for (size_t i = 0; i < count; ++i) chunks.take(i);
}

struct Run {
  void* start;
  size_t bytes;
};

template <class Runs>
[[gnu::noinline]] void script(Runs& runs, Run* slots, const uint32_t* step, const uint32_t* end) {
  constexpr uint32_t shrink = 1u << 31;
  escape(&runs);
  for (; step != end; step += 2) {
    Run& slot = slots[step[0]];
    const size_t bytes = step[1] & ~shrink;
    if (step[1] == 0) {
      runs.give(slot.start, slot.bytes);
    } else if (step[1] < shrink) {
      slot = {runs.take(bytes), bytes};
      if (!slot.start) std::abort();
      *static_cast<char*>(slot.start) = 1;
      escape(slot.start);
    } else {
      slot = {runs.shrink(slot.start, slot.bytes, bytes), bytes};
    }
  }
}

// Since it runs on threads of its own, the peers' locks are real.
template <class Chunks>
void nodes(uint32_t count, uint32_t rounds, const uint32_t* order, size_t live) {
  std::vector<std::thread> threads;
  while (count--) {
    threads.emplace_back([=] {
      Chunks chunks;
      std::vector<void*> slots(live);
      for (uint32_t round = 0; round < rounds; ++round) batch(chunks, slots.data(), order, live);
    });
  }
  for (std::thread& thread : threads) thread.join();
}

template <class Chunks>
void serve_chunks(const std::string& shape, const Numbers& numbers) {
  std::vector<void*> slots(numbers.size());
  ready();
  if (shape == "fresh") serve([&] { fresh<Chunks>(numbers[0]); });
  if (shape == "nodes") {
    serve_rounds([&](uint32_t rounds) {
      return timed([&] { nodes<Chunks>(numbers[0], rounds, numbers.data() + 1, numbers.size() - 1); });
    });
  }
  Chunks chunks;
  serve([&] { batch(chunks, slots.data(), numbers.data(), numbers.size()); });
}

// Gives the numbers of examples/support/random.rs.
struct Random {
  uint64_t state = 2026;
  uint32_t below(uint32_t bound) {
    state += 0x9E3779B97F4A7C15;
    uint64_t mixed = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB;
    return (mixed ^ mixed >> 31) % bound;
  }
};

inline void redraw(Numbers& round, const uint32_t* setup, uint32_t live, Random& random) {
  for (size_t i = 0; i < round.size(); i += 4) {
    round[i] = round[i + 2] = random.below(live);
    round[i + 3] = setup[2 * random.below(live) + 1];
  }
}

template <class Runs>
void serve_runs(const std::string& shape, const Numbers& numbers) {
  std::vector<Run> slots(numbers[0]);
  const uint32_t *setup = numbers.data() + 2, *setup_end = setup + 2 * numbers[1];
  Numbers round(setup_end, numbers.data() + numbers.size());
  Random random;
  ready();
  Runs runs;
  script(runs, slots.data(), setup, setup_end);
  serve_rounds([&](uint32_t rounds) {
    long long total = 0;
    while (rounds--) {
      if (shape == "churn") redraw(round, setup, numbers[1], random);
      total += timed([&] { script(runs, slots.data(), round.data(), round.data() + round.size()); });
    }
    return total;
  });
}
