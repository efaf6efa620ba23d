// TIFF files, made byte by byte. tests/peers/compare_tiff.py covers the other compressions.
#include "ops/io/tiff.hpp"

#include <map>

#include "ops/io/exif.hpp"
#include "tests/ops/io/image_bytes.hpp"
#include "tests/ops/io/steps.hpp"

namespace foveal::test {
namespace {

using testing::ElementsAre;

enum Tag : std::uint16_t {
  kind = 254,
  columns = 256,
  rows = 257,
  bits = 258,
  compression = 259,
  photometric = 262,
  description = 270,
  strip_offsets = 273,
  orientation = 274,
  samples = 277,
  strip_rows = 278,
  strip_bytes = 279,
  planar = 284,
  predictor = 317,
  palette = 320,
  tile_columns = 322,
  tile_rows = 323,
  tile_offsets = 324,
  tile_bytes = 325,
  sample_format = 339
};

struct Page {
  std::map<Tag, std::vector<Index>> tags;
  std::vector<std::string> chunks;
  std::string text{};
};

void append(std::string& bytes, Index value, int size) {
  bytes.append(reinterpret_cast<const char*>(&value), size);
}

// Little-endian and uncompressed, with every number in four bytes.
std::string tiff_bytes(std::vector<Page> pages) {
  std::string file("II*\0\0\0\0\0", 8);
  std::size_t link = 4;
  for (Page& page : pages) {
    const bool is_tiled = page.tags.contains(tile_rows);
    for (const std::string& chunk : page.chunks) {
      page.tags[is_tiled ? tile_offsets : strip_offsets].push_back(std::ssize(file));
      page.tags[is_tiled ? tile_bytes : strip_bytes].push_back(std::ssize(chunk));
      file += chunk;
    }
    if (!page.text.empty()) page.tags[description] = {};
    std::string entries;
    for (const auto& [tag, numbers] : page.tags) {
      std::string value = tag == description ? page.text + '\0' : "";
      for (const Index number : numbers) append(value, number, 4);
      append(entries, tag, 2);
      append(entries, tag == description ? 2 : 4, 2);
      append(entries, tag == description ? std::ssize(value) : std::ssize(numbers), 4);
      append(entries, value.size() > 4 ? std::ssize(file) : numbers.at(0), 4);
      if (value.size() > 4) file += value;
    }
    const auto start = static_cast<std::uint32_t>(file.size());
    file.replace(link, 4, reinterpret_cast<const char*>(&start), 4);
    append(file, std::ssize(page.tags), 2);
    link = (file += entries).size();
    append(file, 0, 4);
  }
  return file;
}

Page grey_page(Index height, Index width, char value, std::map<Tag, std::vector<Index>> tags = {}) {
  tags.insert({{rows, {height}}, {columns, {width}}, {bits, {8}}, {photometric, {1}}});
  return {tags, {std::string(height * width, value)}};
}

// `image` is u8 or u16 HWC. A `chunk_width` of 0 gives strips.
Page page_of(const Tensor& image, Index chunk_height, Index chunk_width, bool is_planar) {
  const auto [height, width, channels] = std::tuple(image.shape[0], image.shape[1], image.shape[2]);
  Page page =
      grey_page(height, width, 0,
                {{bits, {8 * size_of(image.dtype)}}, {samples, {channels}}, {planar, {is_planar ? 2 : 1}}});
  page.chunks.clear();
  page.tags[chunk_width == 0 ? strip_rows : tile_rows] = {chunk_height};
  if (chunk_width > 0) page.tags[tile_columns] = {chunk_width};
  const std::vector<double> values = values_of(image);
  const Index across = chunk_width == 0 ? width : chunk_width;
  const Dims chunks{is_planar ? channels : 1, divide_up(height, chunk_height), divide_up(width, across)};
  for (Index number = 0; number < chunks.product(); ++number) {
    const Dims chunk = unravel(number, chunks);
    const Index top = chunk[1] * chunk_height;
    const Dims shape{chunk_width == 0 ? std::min(chunk_height, height - top) : chunk_height, across,
                     is_planar ? 1 : channels};
    std::string& bytes = page.chunks.emplace_back();
    for (Index i = 0; i < shape.product(); ++i) {
      const Dims in_chunk = unravel(i, shape);
      const Dims place{top + in_chunk[0], chunk[2] * across + in_chunk[1], chunk[0] + in_chunk[2]};
      const bool is_inside = place[0] < height && place[1] < width;
      append(bytes, is_inside ? static_cast<Index>(values[ravel(place, image.shape)]) : 77,
             size_of(image.dtype));
    }
  }
  return page;
}

class TiffFiles : public ImageFiles {
 protected:
  void SetUp() override {
    ImageFiles::SetUp();
    if (find_component("tiff") == nullptr) GTEST_SKIP() << "built without libtiff";
  }

  // As a member of an archive, between other bytes.
  Source source_of(const std::string& bytes) const {
    std::filesystem::remove(folder / "archive");
    return {folder.write("archive", "before" + bytes + std::string(99, 'x')), "a.tif",
            Source::Member{6, std::ssize(bytes)}};
  }

  TiffStack stack_of(const std::string& bytes, Index max_values = 1000) const {
    return tiff_component().read_stack(source_of(bytes), max_values, serial);
  }

  Context& serial = Context::of(Backend::serial);
};

TEST_F(TiffFiles, GiveTheSamePixelsWholeAndByRegionsHoweverTheyAreStored) {
  Random random(1);
  for (int round = 0; round < 48; ++round) {
    const Tensor image = random_tensor(random, pick<DType>(random, {DType::u8, DType::u16}),
                                       {draw(random, 1, 50), draw(random, 1, 50), draw(random, 1, 5)}, "HWC");
    const bool is_tiled = draw(random, 0, 1) == 1;
    Page page =
        page_of(image, is_tiled ? 16 : draw(random, 1, 60), is_tiled ? 32 : 0, draw(random, 0, 1) == 1);
    page.tags[orientation] = {1 + round % 8};
    const Tensor upright = upright_view(image, 1 + round % 8);
    const Source source = source_of(tiff_bytes({page}));
    const DecodeOptions options{.color = ReadColor::unchanged};
    EXPECT_TRUE(is_close(tiff_component().read_image(source, {}, options, serial), upright)) << round;

    const auto file = tiff_component().open_image(source, {}, options);
    EXPECT_EQ(file->describe().shape, upright.shape);
    std::vector<Window> windows;
    Batch regions;
    for (int i = 0; i < 3; ++i) {
      const Index y = draw(random, 0, upright.shape[0] - 1);
      const Index x = draw(random, 0, upright.shape[1] - 1);
      windows.push_back({y, x, draw(random, 1, upright.shape[0] - y), draw(random, 1, upright.shape[1] - x)});
      regions.push_back({window_of(file->describe(), windows.back())});
      allocate_samples(serial, Memory::host, regions);
      file->read(choose_context({}), windows, regions);
    }
    for (int i = 0; i < 3; ++i)
      EXPECT_TRUE(is_close(regions[i].tensor, window_of(upright, windows[i]))) << round;
  }
}

TEST_F(TiffFiles, ShowColoursInAnImageAndKeepNumbersInAStack) {
  const auto file = [](Index meaning, Index depth, Index channels, const std::string& bytes) {
    Page page = grey_page(1, 2, 0, {{photometric, {meaning}}, {bits, {depth}}, {samples, {channels}}});
    page.chunks = {bytes};
    if (meaning == 3) page.tags[palette] = {0x0100, 0x0400, 0x0200, 0x0500, 0x0300, 0xFFFF};
    return tiff_bytes({page});
  };
  EXPECT_THAT(values_of(read(file(0, 4, 1, "\x1F"), {{"color", "gray"}})), ElementsAre(238, 0));
  EXPECT_THAT(values_of(read(file(3, 1, 1, "\x80"), {{"color", "bgr"}})), ElementsAre(255, 5, 4, 3, 2, 1));
  EXPECT_THAT(values_of(read(file(5, 8, 4, {"\0\0\0\0\xFF\0\0\x33", 8}))),
              ElementsAre(255, 255, 255, 0, 204, 204));
  EXPECT_THAT(values_of(read(file(2, 8, 3, {"\xFF\0\0\x09\x09\x09", 6}), {{"color", "gray"}})),
              ElementsAre(76, 9));
  const std::string twelve_bits = file(1, 12, 1, "\xFF\xF8\x01");
  EXPECT_THAT(values_of(read(twelve_bits, {{"color", "gray"}})), ElementsAre(4095, 2049));
  EXPECT_THAT(values_of(read(twelve_bits, {{"color", "gray"}, {"dtype", "u8"}})), ElementsAre(255, 128));
  EXPECT_THAT(values_of(stack_of(file(0, 4, 1, "\x1F")).voxels), ElementsAre(1, 15));
  EXPECT_THAT(values_of(stack_of(file(3, 1, 1, "\x80")).voxels), ElementsAre(1, 0));
  EXPECT_THAT([&] { read(file(1, 8, 5, "0123456789")); }, is_unreadable("5 channels"));
  EXPECT_THAT([&] { read(file(1, 24, 1, "012345")); }, is_unreadable("24-bit unsigned"));
}

TEST_F(TiffFiles, LoseNoPageSilently) {
  const std::string pyramid =
      tiff_bytes({grey_page(9, 8, 1), grey_page(5, 4, 2), grey_page(2, 2, 3, {{kind, {1}}})});
  for (const int level : {0, 1, 2}) EXPECT_EQ(values_of(read(pyramid, {{"level", level}}))[0], level + 1);
  EXPECT_THAT([&] { read(pyramid, {{"level", 3}}); }, is_unreadable("no level 3; its last is 2, of 2x2"));

  const std::string ragged = tiff_bytes({grey_page(8, 8, 1), grey_page(8, 8, 2), grey_page(4, 4, 3)});
  EXPECT_THAT([&] { read(ragged); },
              is_unreadable("has 3 pages, and pages 0 and 2 differ in size, 8x8 and 4x4"));
  EXPECT_THAT([&] { stack_of(ragged); }, is_unreadable("differ in size"));
  EXPECT_EQ(values_of(read(ragged, {{"page", 2}}))[0], 3);
  EXPECT_THAT([&] { read(ragged, {{"page", 3}}); }, is_unreadable("no page 3"));

  Page first_of_three = grey_page(1, 2, 0);
  first_of_three.chunks = {"abcdef"};
  first_of_three.text = "ImageJ=1.54\nimages=3\nslices=3\n";
  EXPECT_THAT([&] { read(tiff_bytes({first_of_three})); }, is_unreadable("a stack of 3 pages"));
  EXPECT_THAT(values_of(stack_of(tiff_bytes({first_of_three})).voxels),
              ElementsAre(97, 98, 99, 100, 101, 102));
}

TEST_F(TiffFiles, SortPagesIntoChannelsAsTheirDescriptionSays) {
  const auto stack = [&](const std::string& text) {
    std::vector<Page> pages;
    pages.reserve(6);
    for (char number = 0; number < 6; ++number) pages.push_back(grey_page(1, 1, number));
    pages[0].text = text;
    return stack_of(tiff_bytes(pages));
  };
  EXPECT_EQ(to_string(stack("A scan.").voxels), "u8 DHW 6x1x1");
  EXPECT_EQ(to_string(stack("ImageJ=1\nimages=6\nframes=6\n").voxels), "u8 DHW 6x1x1");
  const TiffStack imagej =
      stack("ImageJ=1\r\nimages=6\r\nchannels=2\r\nslices=3\r\nunit=micron\r\nspacing=2.5\r\n");
  EXPECT_THAT(values_of(imagej.voxels), ElementsAre(0, 2, 4, 1, 3, 5));
  EXPECT_EQ(std::pair(imagej.unit, (*imagej.spacing)[0]), std::pair(std::string("um"), 2.5));
  const TiffStack ome = stack(
      R"(<OME><Pixels DimensionOrder="XYZCT" PhysicalSizeX="0.5" PhysicalSizeY="0.25" PhysicalSizeZ="4" SizeC="2" )"
      R"(SizeT="1" SizeZ="3"></OME>)");
  EXPECT_EQ(to_string(ome.voxels), "u8 CDHW 2x3x1x1");
  EXPECT_THAT(values_of(ome.voxels), ElementsAre(0, 1, 2, 3, 4, 5));
  EXPECT_THAT(*ome.spacing, ElementsAre(4, 0.25, 0.5));
  EXPECT_THAT([&] { stack("ImageJ=1\nimages=9\nslices=9\n"); },
              is_unreadable("describes 9 pages, but lists 6"));

  EXPECT_FALSE(stack("ImageJ=1\nslices=6\nunit=pixel\n").spacing);
  EXPECT_EQ(stack("ImageJ=1\nslices=6\nunit=nm\n").spacing.value()[0], 0);
  EXPECT_EQ(stack("ImageJ=1\nframes=6\nunit=nm\nspacing=2\n").spacing.value()[0], 0);
  EXPECT_EQ(stack("ImageJ=1\nslices=6\nunit=nm\nzunit=\\u00B5m\nspacing=2\n").spacing.value()[0], 2000);
  const std::string pixels = R"(<Pixels DimensionOrder="XYZCT" PhysicalSizeX="5" PhysicalSizeXUnit="nm" )";
  EXPECT_THAT(stack(pixels + R"(PhysicalSizeY="2" SizeZ="6">)").spacing.value(), ElementsAre(0, 2000, 5));
  EXPECT_THAT([&] { stack(pixels + R"(SizeZ="1">)"); }, is_unreadable("several series"));
}

TEST_F(TiffFiles, FollowTifffilesAxesInAnyOrder) {
  Random random(4);
  const Tensor voxels = random_tensor(random, DType::u16, {2, 3, 4, 5}, "CDHW");
  const std::vector<double> values = values_of(voxels);
  std::string letters = "CXYZ";
  do {
    const auto axis_of = [&](int place) {
      return static_cast<int>(std::string_view("CZYX").find(letters[place]));
    };
    Dims shape;
    for (int place = 0; place < 4; ++place) shape.push_back(voxels.shape[axis_of(place)]);
    std::vector<double> stored;
    for (Index i = 0; i < shape.product(); ++i) {
      Dims at = shape;
      for (int place = 0; place < 4; ++place) at[axis_of(place)] = unravel(i, shape)[place];
      stored.push_back(values[ravel(at, voxels.shape)]);
    }
    // The last two axes fill a page, or the last three, with samples that are interleaved or in planes.
    const Dims plain{shape[2], shape[3], 1};
    const Dims interleaved{shape[1], shape[2], shape[3]};
    const Dims planes{shape[2], shape[3], shape[1]};
    for (const Dims* form : {&plain, &interleaved, &planes}) {
      std::vector<Page> pages;
      for (auto first = stored.begin(); first != stored.end(); first += form->product()) {
        const std::vector<double> part(first, first + form->product());
        const Dims flat = form == &planes ? Dims{shape[1] * shape[2], shape[3], 1} : *form;
        Page& page =
            pages.emplace_back(page_of(tensor_of(DType::u16, flat, part), (*form)[0], 0, form == &planes));
        page.tags[rows] = {(*form)[0]};
        page.tags[samples] = {(*form)[2]};
      }
      pages[0].text = fmt::format(R"({{"shape": [{}, {}, {}, {}], "axes": "{}"}})", shape[0], shape[1],
                                  shape[2], shape[3], letters);
      EXPECT_TRUE(is_close(stack_of(tiff_bytes(pages)).voxels, voxels)) << letters << ' ' << to_string(*form);
    }
  } while (std::ranges::next_permutation(letters).found);
}

TEST_F(TiffFiles, AreWrittenAlikeEachTimeAndReadBack) {
  Random random(2);
  const auto writer = make_writer("write_images", folder / "out");
  for (const DType dtype : all_dtypes()) {
    const Batches image{{{random_tensor(random, dtype, {7, 5, draw(random, 1, 6)}, "HWC"),
                          std::make_shared<const Source>(Source{{}, "a.TIFF"})}}};
    const auto check = [&] { writer->check({image, 0}); };
    if (dtype == DType::bf16) {
      EXPECT_THAT(check, is_refused("bf16"));
      continue;
    }
    check();
    writer->write({image, 0});
    EXPECT_TRUE(is_close(read_image(folder / "out/a.TIFF", {{"color", "unchanged"}}), image[0][0].tensor));

    const TiffStack stack{random_tensor(random, dtype, {2, 3, 4, 5}, "CDHW"), std::array{3.0, 0.25, 0.5},
                          "mm"};
    for (const char* name : {"1.tif", "2.tif"}) tiff_component().write_stack(folder / name, stack);
    EXPECT_EQ(content_of(folder / "1.tif"), content_of(folder / "2.tif"));
    const TiffStack again = stack_of(content_of(folder / "1.tif"));
    EXPECT_TRUE(is_close(again.voxels, stack.voxels));
    EXPECT_EQ(std::pair(again.spacing, again.unit), std::pair(stack.spacing, stack.unit));
  }
}

TEST_F(TiffFiles, AreRefusedBeforeAllocationIfTooLargeOrCutShort) {
  const auto claiming = [](Index side, Index channels) {
    return tiff_bytes({grey_page(1, 1, 0, {{rows, {side}}, {columns, {side}}, {samples, {channels}}})});
  };
  EXPECT_THAT([&] { read(claiming(16000, 60000), {{"color", "unchanged"}}); }, is_unreadable("max_pixels"));
  EXPECT_THROW(read(claiming(16000, 1)), InputError);
  EXPECT_THROW(read(claiming(4'000'000'000, 1)), InputError);
  EXPECT_THAT([&] { stack_of(tiff_bytes({grey_page(2, 3, 0), grey_page(2, 3, 0)}), 11); },
              is_unreadable("limit of 11"));

  Random random(3);
  Page page = page_of(random_tensor(random, DType::u8, {40, 40, 1}, "HWC"), 16, 16, false);
  page.chunks.pop_back();
  const Source lacking = source_of(tiff_bytes({page}));
  EXPECT_THAT([&] { tiff_component().open_image(lacking, {}, {}); }, is_unreadable("lacks tile 9 of 9"));
  EXPECT_EQ(values_of(read(tiff_bytes({page}), {{"strict", false}})).back(), 0);

  const std::string whole = tiff_bytes({grey_page(2, 3, 1), grey_page(2, 3, 2)});
  for (std::size_t size = 0; size < whole.size(); ++size)
    EXPECT_THROW(stack_of(whole.substr(0, size)), InputError) << size;
}

TEST_F(TiffFiles, UndoThePredictorsOfDeflate) {
  using namespace std::string_literals;
  const auto values = [&](Index width, Index channels, Index depth, Index kind_of_predictor,
                          const std::string& bytes) {
    Page page = grey_page(2, width, 0,
                          {{compression, {8}},
                           {samples, {channels}},
                           {bits, {depth}},
                           {predictor, {kind_of_predictor}},
                           {sample_format, {kind_of_predictor == 3 ? 3 : 1}}});
    page.chunks = {zlib_stream(bytes + bytes, 6)};
    const std::vector<double> both = values_of(read(tiff_bytes({page}), {{"color", "unchanged"}}));
    EXPECT_TRUE(std::equal(both.begin() + width * channels, both.end(), both.begin()));
    return std::vector(both.begin(), both.begin() + width * channels);
  };
  EXPECT_THAT(values(3, 2, 8, 2, "\1\2\3\4\xFF\0"s), ElementsAre(1, 2, 4, 6, 3, 6));
  EXPECT_THAT(values(3, 1, 16, 2, "\xFF\0\1\0\xFE\xFF"s), ElementsAre(255, 256, 254));
  // 1 and -2.5 are 3F800000 and C0200000: their first bytes, their second ones and so on, as differences.
  EXPECT_THAT(values(2, 1, 32, 3, "\x3F\x81\xC0\xA0\xE0\0\0\0"s), ElementsAre(1, -2.5));
  EXPECT_THAT([&] { values(2, 1, 4, 2, "a"); }, is_unreadable("predictor"));
}

TEST_F(TiffFiles, MayPadDeflateDataButNotDamageIt) {
  const auto deflated = [](const std::string& bytes, int level = 0) { return zlib_stream(bytes, level); };
  Page page = grey_page(3, 1, 0, {{compression, {8}}, {strip_rows, {2}}});
  page.chunks = {deflated("ab") + "padding", deflated("c")};
  EXPECT_THAT(values_of(read(tiff_bytes({page}), {{"color", "gray"}})), ElementsAre(97, 98, 99));
  Page padded = grey_page(3, 50, 0, {{compression, {8}}, {strip_rows, {2}}});
  padded.chunks.assign(2, deflated(std::string(100, 'z'), 6));
  EXPECT_THAT(values_of(read(tiff_bytes({padded}))), testing::Each('z'));
  for (const char* content : {"ab", "abcdef"}) {
    page.chunks[0] = deflated(content);
    page.chunks[0][7] = 'x';  // the first byte of a stored block
    EXPECT_THAT([&] { read(tiff_bytes({page})); }, is_unreadable("damaged")) << content;
  }
}

TEST_F(TiffFiles, AreReadOrRefusedQuietlyWhateverByteIsWrong) {
  Random random(4);
  const Tensor image = random_tensor(random, DType::u8, {18, 3, 3}, "HWC");
  const std::array files{tiff_bytes({page_of(image, 16, 16, false)}),
                         tiff_bytes({page_of(image, 7, 0, true)})};
  int refused = 0;
  for (int round = 0; round < 600; ++round) {
    std::string file = files[round % 2];
    file[file.size() - draw(random, 1, 150)] =
        static_cast<char>(draw(random, 0, pick<Index>(random, {8, 255})));
    try {
      read(file, {{"max_pixels", 100'000}, {"strict", round % 4 < 2}});
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

TEST_F(TiffFiles, FromPillowsTestsGiveItsColours) {
  FOVEAL_NEEDS_TEST_DATA();
  for (const char* name : {"multipage.tiff", "multipage-mmap.tiff"}) {
    const std::filesystem::path file = test_data() / "images/tiff" / name;
    EXPECT_THAT([&] { stack_of(content_of(file)); }, is_unreadable("differ in size, 10x10 and 20x20"));
    EXPECT_THAT(values_of(window_of(read_image(file, {{"page", 0}}), {9, 9, 1, 1})), ElementsAre(0, 128, 0));
    EXPECT_THAT(values_of(window_of(read_image(file, {{"page", 2}}), {19, 19, 1, 1})),
                ElementsAre(0, 0, 255));
  }
}

}  // namespace
}  // namespace foveal::test
