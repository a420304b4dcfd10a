// The C++ contestants: worker --worker CONTESTANT SHAPE. ../measure.rs has the protocol.

#include "loops.hpp"

#ifdef WITH_BOOST
#include <boost/pool/pool.hpp>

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
#endif

int main(int argc, char** argv) {
  if (argc != 4) return 2;
  const std::string name = argv[2], shape = argv[3];
  uint32_t count;
  if (std::fread(&count, sizeof count, 1, stdin) != 1) return 2;
  Numbers numbers(count);
  if (std::fread(numbers.data(), sizeof count, count, stdin) != count) return 2;

#ifdef WITH_BOOST
  if (name == "boost::pool/plain") serve_chunks<BoostPlain>(shape, numbers);
  if (name == "boost::pool/ordered") serve_chunks<BoostOrdered<0>>(shape, numbers);
  if (name == "boost::pool/small blocks") serve_chunks<BoostOrdered<32>>(shape, numbers);
  if (name == "boost::pool/16") serve_runs<BoostRuns<16>>(numbers);
  if (name == "boost::pool/32") serve_runs<BoostRuns<32>>(numbers);
#endif
  std::fprintf(stderr, "no contestant %s for %s\n", argv[2], argv[3]);
  return 2;
}
