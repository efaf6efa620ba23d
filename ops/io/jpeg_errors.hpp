// Sends libjpeg's errors to an ErrorTrap instead of stderr.
#pragma once

#include <cstdio>  // jpeglib.h needs FILE
//
#include <jpeglib.h>

#include "ops/io/codec_support.hpp"

namespace foveal {

/// Set a codec's `err` to one of these. Warnings are dropped unless `emit_message` is replaced.
struct JpegErrors : jpeg_error_mgr {
  explicit JpegErrors(const char* what) : jpeg_error_mgr{}, trap(what) {
    jpeg_std_error(this);
    error_exit = fail;
    emit_message = [](j_common_ptr, int) {};
  }

  [[noreturn]] static void fail(j_common_ptr codec) {
    std::array<char, JMSG_LENGTH_MAX> message{};
    codec->err->format_message(codec, message.data());
    static_cast<JpegErrors*>(codec->err)->trap.fail(message.data());
  }

  ErrorTrap trap;
};

}  // namespace foveal
