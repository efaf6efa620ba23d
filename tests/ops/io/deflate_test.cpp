// Deflate streams against zlib's.
#include "ops/io/deflate.hpp"

#include <deque>

#include "ops/io/codecs.hpp"
#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const std::uint8_t*>(text.data()), text.size()};
}

// Literals, runs, and repeats from far back.
std::string compressible(Random& random, Index size) {
  std::string bytes;
  while (std::ssize(bytes) < size) {
    bytes.append(draw(random, 1, pick<Index>(random, {1, 1, 300})), static_cast<char>(draw(random, 0, 40)));
    bytes += bytes.substr(draw(random, 0, std::ssize(bytes) - 1), draw(random, 0, 5));
  }
  return bytes.substr(0, size);
}

// It gets the stream, and gives its content, in parts of at most `most` bytes.
std::string inflated(Wrapper wrapper, const std::string& stream, Index size, Random& random, Index most) {
  std::size_t taken = 0;
  std::vector<std::uint8_t> part;
  Inflater inflater(wrapper, [&] {
    const Bytes next = bytes_of(std::string_view(stream).substr(taken, draw(random, 1, most)));
    taken += next.size();
    return Bytes(part = std::vector(next.begin(), next.end()));
  });
  std::string content(size, '\0');
  for (Index done = 0, count = 0; done < size; done += count) {
    count = std::min(draw(random, 1, 10 * most), size - done);
    inflater.read(&content[done], count);
  }
  inflater.finish(0);
  return content;
}

TEST(Deflate, InflatesZlibsStreamsHoweverTheyAreCut) {
  Random random(1);
  for (int round = 0; round < 60; ++round) {
    const bool is_gzip = round % 2 == 0;
    const auto most = pick<Index>(random, {1, 7, 300, 100'000});
    std::string content;
    std::string stream;
    for (Index members = is_gzip ? draw(random, 1, 3) : 1; members > 0; --members) {
      const std::string more = compressible(random, draw(random, 1, std::min<Index>(3000 * most, 150'000)));
      content += more;
      stream += zlib_stream(more, static_cast<int>(draw(random, 0, 6)), is_gzip);
    }
    ASSERT_TRUE(inflated(is_gzip ? Wrapper::gzip : Wrapper::zlib, stream, std::ssize(content), random,
                         most) == content)
        << round;
  }
}

TEST(Deflate, NeverGivesDamagedDataForSound) {
  Random random(2);
  const std::string content = compressible(random, 9000);
  const std::string sound = zlib_stream(content, 6);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string stream = sound;
    const Index place = draw(random, 0, std::ssize(stream) - 1);
    round % 4 == 0 ? stream.resize(place)
                   : void(stream[place] = static_cast<char>(stream[place] ^ 1 << round % 8));
    try {
      ASSERT_TRUE(inflated(Wrapper::zlib, stream, std::ssize(content), random, 2000) == content) << round;
      ASSERT_NE(round % 4, 0);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 900);
  EXPECT_THAT([&] { inflated(Wrapper::zlib, sound, 8999, random, 2000); }, is_unreadable("too long"));
  EXPECT_THAT([&] { inflated(Wrapper::zlib, sound, 9001, random, 2000); }, is_unreadable("too soon"));
}

TEST(Deflate, WritesTheSameBytesWhereverItLiesInMemory) {
  Random random(3);
  for (const Index size : {0, 1, 3, 9, 30, 60, 200, 5000, 700'000}) {
    std::string content = size % 3 == 0 ? std::string(size, '\0') : compressible(random, size);
    for (Index i = 0; size % 3 == 0 && i < size; ++i) content[i] = static_cast<char>(draw(random, 0, 1));
    std::vector<std::string> streams(size > 5000 ? 2 : 40);
    std::deque<Deflater> deflaters;
    for (std::string& stream : streams) {
      Deflater& deflater =
          deflaters.emplace_back(Wrapper::gzip, [&](std::string_view bytes) { stream += bytes; });
      const Index first_part = size > 200 ? size / 3 : 0;
      deflater.add(content.substr(0, first_part), false);
      deflater.add(content.substr(first_part), true);
      ASSERT_TRUE(stream == streams[0]) << size;
    }
    EXPECT_TRUE(inflated(Wrapper::gzip, streams[0], size, random, 100'000) == content) << size;
  }
}

}  // namespace
}  // namespace foveal::test
