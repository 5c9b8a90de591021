// Stands in for a camera and a screen: binary PPM in, binary PGM out.
#pragma once

#include <cstdint>
#include <fstream>
#include <iostream>
#include <stdexcept>
#include <string>
#include <vector>

struct Frame {
  int64_t height = 0, width = 0;
  std::vector<uint8_t> rgb;  // height x width x 3
};

inline Frame read_ppm(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  auto next = [&file]() -> std::ifstream& {  // header fields may have comments between them
    while ((file >> std::ws).peek() == '#') file.ignore(4096, '\n');
    return file;
  };
  std::string magic;
  int levels = 0;
  Frame frame;
  next() >> magic;
  next() >> frame.width;
  next() >> frame.height;
  next() >> levels;
  auto fits = [](int64_t side) { return side > 0 && side <= 12000; };
  if (!file || magic != "P6" || levels != 255 || !fits(frame.width) || !fits(frame.height))
    throw std::runtime_error(path + " is not an 8-bit binary PPM of up to 12,000 px a side");
  frame.rgb.resize(frame.height * frame.width * 3);
  if (!file.ignore().read(reinterpret_cast<char*>(frame.rgb.data()), frame.rgb.size()))
    throw std::runtime_error(path + " is truncated");
  return frame;
}

inline void write_pgm(const std::string& path, const uint8_t* mask, const Frame& frame) {
  std::ofstream file(path, std::ios::binary);
  file << "P5\n" << frame.width << ' ' << frame.height << "\n255\n";
  file.write(reinterpret_cast<const char*>(mask), frame.height * frame.width);
  if (!file.flush()) throw std::runtime_error("cannot write " + path);
}

// Prints the raised flags, and returns the exit status: 3 if there are any.
inline int report(const uint8_t* flags) {
  int status = 0;
  for (auto name : {"low_resolution", "too_dark", "no_vessels", "not_retina", "bad_arithmetic"}) {
    if (*flags++) {
      std::cout << "flagged: " << name << '\n';
      status = 3;
    }
  }
  return status;
}
