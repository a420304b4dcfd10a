// The C++ contestants: worker --worker CONTESTANT SHAPE. ../process.rs has the protocol.

#include <array>
#include <ext/pool_allocator.h>

#include "threads.hpp"

using Node = std::array<uint64_t, 4>;

template <class Allocator>
struct Nodes {
  Allocator allocator;
  void* take(uint64_t tag) { return written(allocator.allocate(1), tag); }
  void give(void* p) { allocator.deallocate(static_cast<Node*>(p), 1); }
};

struct SgiRuns {
  SgiRuns() { std::thread([] {}).join(); }  // Until there has been a thread, it skips its lock.
  __gnu_cxx::__pool_alloc<char> allocator;
  void* take(size_t bytes) { return allocator.allocate(bytes); }
  void give(void* p, size_t bytes) { allocator.deallocate(static_cast<char*>(p), bytes); }
  void* shrink(void*, size_t, size_t) { std::abort(); }  // The traces never shrink.
};

#ifdef WITH_BOOST
#include <boost/pool/object_pool.hpp>
#include <boost/pool/pool.hpp>
#include <boost/pool/pool_alloc.hpp>

struct BoostPlain {
  boost::pool<> pool{hidden(32)};
  void* take(uint64_t tag) { return written(pool.malloc(), tag); }
  void give(void* p) { pool.free(p); }
};

template <size_t max_size>
struct BoostOrdered {
  boost::pool<> pool{hidden(32), 32, max_size};
  void* take(uint64_t tag) { return written(pool.ordered_malloc(), tag); }
  void give(void* p) { pool.ordered_free(p); }
};

struct CountedPool : boost::pool<> {
  using pool::pool;
  size_t chunks() const {
    size_t bytes = 0;
    for (auto block = list; block.valid(); block = block.next()) bytes += block.element_size();
    return bytes / alloc_size();
  }
};

template <size_t chunk>
struct BoostRuns {
  CountedPool pool{hidden(chunk)};
  static size_t count(size_t bytes) { return (bytes + chunk - 1) / chunk; }
  void* take(size_t bytes) { return pool.ordered_malloc(count(bytes)); }
  void give(void* p, size_t bytes) { pool.ordered_free(p, count(bytes)); }
  void* shrink(void* p, size_t bytes, size_t kept) {
    pool.ordered_free(static_cast<char*>(p) + count(kept) * chunk, count(bytes) - count(kept));
    return p;
  }
};

struct BoostSingleton {
  using Pool = boost::singleton_pool<BoostSingleton, sizeof(Node)>;
  void* take(uint64_t tag) { return written(Pool::malloc(), tag); }
  void give(void* p) { Pool::free(p); }
};

struct Value {
  explicit Value(uint64_t tag) : words{tag, tag, tag, tag} {}
  uint64_t words[4];
};

struct BoostObjects {
  boost::object_pool<Value> pool;
  void* take(uint64_t tag) {
    Value* value = pool.construct(tag);
    if (!value) std::abort();
    escape(value);
    return value;
  }
  void give(void* p) { pool.destroy(static_cast<Value*>(p)); }
};
#endif

// A general allocator, through its quickest calls.
#if defined(WITH_MIMALLOC)
#include <mimalloc.h>
inline void* heap_take(size_t bytes) { return bytes <= MI_SMALL_SIZE_MAX ? mi_malloc_small(bytes) : mi_malloc(bytes); }
inline void heap_give(void* p, size_t) { mi_free(p); }
#elif defined(WITH_JEMALLOC)
#include <jemalloc/jemalloc.h>
inline void* heap_take(size_t bytes) { return malloc(bytes); }
inline void heap_give(void* p, size_t bytes) { sdallocx(p, bytes, 0); }
#else
inline void* heap_take(size_t bytes) { return std::malloc(bytes); }
inline void heap_give(void* p, size_t) { std::free(p); }
#endif

struct HeapChunks {
  void* take(uint64_t tag) { return written(heap_take(32), tag); }
  void give(void* p) { heap_give(p, 32); }
};

struct HeapRuns {
  void* take(size_t bytes) { return heap_take(bytes); }
  void give(void* p, size_t bytes) { heap_give(p, bytes); }
  void* shrink(void* p, size_t, size_t kept) { return std::realloc(p, kept); }
};

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string name = argv[2], shape = argv[3];
  const bool steps = shape == "script" || shape == "churn";
  uint32_t count;
  if (!read_number(count)) return 2;
  Numbers numbers(count);
  if (std::fread(numbers.data(), sizeof count, count, stdin) != count) return 2;

#ifdef WITH_BOOST
  if (name == "boost::pool/plain") serve_chunks<BoostPlain>(shape, numbers);
  if (name == "boost::pool/ordered") serve_chunks<BoostOrdered<0>>(shape, numbers);
  if (name == "boost::pool/small blocks") serve_chunks<BoostOrdered<32>>(shape, numbers);
  if (name == "boost::object_pool") serve_chunks<BoostObjects>(shape, numbers);
  if (name == "boost::singleton_pool") serve_any_chunks<BoostSingleton>(shape, numbers);
  if (name == "boost::fast_pool_allocator") serve_any_chunks<Nodes<boost::fast_pool_allocator<Node>>>(shape, numbers);
  if (name == "boost::pool/16" && shape == "capacity") {
    BoostRuns<16> runs;
    ready();
    script(runs, std::vector<Run>(numbers[0]).data(), numbers.data() + 2, numbers.data() + numbers.size());
    answer(runs.pool.chunks());
    return 0;
  }
  if (name == "boost::pool/16") serve_runs<BoostRuns<16>>(shape, numbers);
  if (name == "boost::pool/32") serve_runs<BoostRuns<32>>(shape, numbers);
  if (name == "boost::pool/1024") serve_runs<BoostRuns<1024>>(shape, numbers);
#endif
  if (name == "glibc" || name == "mimalloc" || name == "jemalloc") {
    steps ? serve_runs<HeapRuns>(shape, numbers) : serve_any_chunks<HeapChunks>(shape, numbers);
  }
  if (name == "__pool_alloc") {
    steps ? serve_runs<SgiRuns>(shape, numbers) : serve_any_chunks<Nodes<__gnu_cxx::__pool_alloc<Node>>>(shape, numbers);
  }
  std::fprintf(stderr, "no contestant %s for %s\n", argv[2], argv[3]);
  return 2;
}
