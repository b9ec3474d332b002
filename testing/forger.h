#pragma once

#include <zstd.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "format/frames.h"
#include "format/header.h"
#include "format/keys.h"
#include "format/note.h"
#include "format/tree.h"

namespace evpack::testing {

inline std::string Compress(std::string_view raw) {
  std::string frame(ZSTD_compressBound(raw.size()), '\0');
  frame.resize(ZSTD_compress(frame.data(), frame.size(), raw.data(), raw.size(), 1));
  return frame;
}

// Builds one stream and signs anything, even what no writer would. The signer must outlive it.
class Forger {
 public:
  // Starts with the header and its checkpoint. The header's key becomes the signer's.
  Forger(const format::Signer& signer, format::StreamHeader header) : signer_(&signer) {
    header.key = signer.public_key();
    origin_ = header.Origin();
    Part(format::Kind::kHeader, format::EncodeHeader(header));
    Sign();
  }

  void Part(format::Kind kind, std::string_view stored) {
    bytes_ += stored;
    tree_.Append(format::LeafData(kind, stored));
  }
  // Sets the descriptor's stored size.
  void Chunk(format::Descriptor descriptor, const std::string& zstd_frame) {
    descriptor.stored_size = static_cast<uint32_t>(zstd_frame.size());
    Part(format::Kind::kChunk, format::EncodeDescriptor(descriptor) + zstd_frame);
  }
  // With an `origin`, the checkpoint claims to be of that stream.
  void Sign(const std::string& origin = "") {
    const format::Checkpoint checkpoint{origin.empty() ? origin_ : origin, tree_.size(),
                                        std::string(format::View(tree_.Root()))};
    const std::string note = format::SignCheckpoint(checkpoint, *signer_);
    Part(format::Kind::kCheckpoint, format::EncodeFrame(format::Kind::kCheckpoint, {note}));
  }
  const std::string& bytes() const { return bytes_; }

 private:
  const format::Signer* signer_;
  std::string origin_;
  format::Tree tree_;
  std::string bytes_;
};

}  // namespace evpack::testing
