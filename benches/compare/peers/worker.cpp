// The C++ contestants: worker --worker CONTESTANT SHAPE. ../process.rs has the protocol.

#include "loops.hpp"

#ifdef WITH_BOOST
#include <boost/pool/object_pool.hpp>
#include <boost/pool/pool.hpp>
#include <boost/pool/singleton_pool.hpp>

struct BoostPlain {
  boost::pool<> pool{hidden(32)};
  void* take(uint64_t tag) { return written(pool.malloc(), tag); }
  void give(void* p) { pool.free(p); }
};

struct BoostOrdered {
  boost::pool<> pool{hidden(32)};
  void* take(uint64_t tag) { return written(pool.ordered_malloc(), tag); }
  void give(void* p) { pool.ordered_free(p); }
};

template <size_t chunk>
struct BoostRuns {
  boost::pool<> pool{hidden(chunk)};
  static size_t count(size_t bytes) { return (bytes + chunk - 1) / chunk; }
  void* take(size_t bytes) { return pool.ordered_malloc(count(bytes)); }
  void give(void* p, size_t bytes) { pool.ordered_free(p, count(bytes)); }
  void* shrink(void* p, size_t bytes, size_t kept) {
    pool.ordered_free(static_cast<char*>(p) + count(kept) * chunk, count(bytes) - count(kept));
    return p;
  }
};

struct BoostSingleton {
  using Pool = boost::singleton_pool<BoostSingleton, 32>;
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
  if (name == "boost::pool/ordered") serve_chunks<BoostOrdered>(shape, numbers);
  if (name == "boost::object_pool") serve_chunks<BoostObjects>(shape, numbers);
  if (name == "boost::singleton_pool") serve_chunks<BoostSingleton>(shape, numbers);
  if (name == "boost::pool/16") serve_runs<BoostRuns<16>>(shape, numbers);
  if (name == "boost::pool/32") serve_runs<BoostRuns<32>>(shape, numbers);
  if (name == "boost::pool/1024") serve_runs<BoostRuns<1024>>(shape, numbers);
#endif
  if (name == "glibc" || name == "mimalloc") {
    steps ? serve_runs<HeapRuns>(shape, numbers) : serve_chunks<HeapChunks>(shape, numbers);
  }
  std::fprintf(stderr, "no contestant %s for %s\n", argv[2], argv[3]);
  return 2;
}
