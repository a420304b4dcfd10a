// The loops that start threads. Each mirrors its namesake in ../worker/threads.rs. Since they run
// on threads of their own, the peers' locks are real.
#pragma once

#include <atomic>
#include <thread>

#include "loops.hpp"

struct alignas(128) Tray {
  std::atomic<bool> full{false};
  std::vector<void*> nodes;
};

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
void handoff(uint32_t rounds, std::vector<Tray>& trays) {
  const auto each_tray = [&](bool full, auto step) {
    Chunks chunks;
    for (uint32_t round = 0; round < rounds; ++round) {
      Tray& tray = trays[round % trays.size()];
      while (tray.full.load(std::memory_order_acquire) != full) {
#ifdef __x86_64__
        __builtin_ia32_pause();
#endif
      }
      for (void*& node : tray.nodes) step(chunks, node);
      tray.full.store(!full, std::memory_order_release);
    }
  };
  std::thread producer(each_tray, false, [](Chunks& chunks, void*& node) { node = chunks.take(1); });
  std::thread consumer(each_tray, true, [](Chunks& chunks, void*& node) { chunks.give(node); });
  producer.join();
  consumer.join();
}

template <class Chunks>
void serve_any_chunks(const std::string& shape, const Numbers& numbers) {
  if (shape != "nodes" && shape != "handoff") return serve_chunks<Chunks>(shape, numbers);
  std::vector<Tray> trays(4);
  for (Tray& tray : trays) tray.nodes.resize(numbers[0]);
  ready();
  serve_rounds([&](uint32_t rounds) {
    if (shape == "handoff") return timed([&] { handoff<Chunks>(rounds, trays); });
    return timed([&] { nodes<Chunks>(numbers[0], rounds, numbers.data() + 1, numbers.size() - 1); });
  });
}
