// Deflate streams against zlib's, and PNG's filters against their definition.
#include "ops/io/deflate.hpp"

#include <deque>

#include "ops/io/png_rows.hpp"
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

// Any bytes are valid after a row's filter. libpng is made to decode them by a chunk that it alone passes
// over.
using PngRows = ImageFiles;
TEST_F(PngRows, AreThoseOfLibpngWithEveryFilter) {
  Random random(4);
  for (int round = 0; round < 64; ++round) {
    const int channels = 1 + round % 4;
    const int depth = round % 8 < 4 ? 8 : 16;
    const Index height = round == 0 ? 7000 : draw(random, 1, 30);
    const Index width = round == 0 ? 40 : draw(random, 1, 40);
    const Index spread = pick<Index>(random, {2, 128});  // a small one gives ties
    std::string rows;
    for (Index y = 0; y < height; ++y) {
      rows += static_cast<char>(draw(random, 0, 4));
      for (Index i = 0; i < width * channels * depth / 8; ++i)
        rows += static_cast<char>(draw(random, -spread, spread));
    }
    const std::string stream = zlib_stream(rows, 1);
    const std::string pixels = png_chunk("IDAT", stream.substr(0, 5)) + png_chunk("IDAT", stream.substr(5));
    const std::string start = png_start(height, width, depth, std::array{0, 4, 2, 6}.at(channels - 1));
    const std::string rest = pixels + png_chunk("tIME", "1234567") + png_chunk("IEND", "");
    const std::string odd_rest = pixels + png_chunk("odDd", "") + png_chunk("IEND", "");
    for (const char* color : {"rgb", "bgr", "gray", "unchanged"})
      ASSERT_TRUE(
          is_close(read(start + rest, {{"color", color}}), read(start + odd_rest, {{"color", color}})))
          << round << color;
    const Tensor image = read(start + rest, {{"color", "unchanged"}});
    EXPECT_TRUE(read_plain_png_rows(bytes_of(rest), channels, false, image));
    EXPECT_FALSE(read_plain_png_rows(bytes_of(odd_rest), channels, false, image));
  }
}

}  // namespace
}  // namespace foveal::test
