// The C interface. No exception may leave it.
#include "evpack/evpack.h"

#include <algorithm>
#include <array>
#include <memory>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "base/time.h"
#include "format/bytes.h"
#include "format/header.h"
#include "format/keys.h"
#include "format/random.h"
#include "writer/external_signer.h"
#include "writer/loaded_key.h"
#include "writer/stream.h"

struct evpack_error {
  evpack_code code;
  std::string message;
};

struct evpack_key {
  explicit evpack_key(std::shared_ptr<const evpack::format::Signer> held)
      : signer(std::move(held)), public_text(signer->public_key().ToString()) {}
  explicit evpack_key(const evpack::format::SecretKey& secret)
      : evpack_key(std::make_shared<evpack::format::SecretKey>(secret)) {}

  std::shared_ptr<const evpack::format::Signer> signer;
  std::string public_text;
  std::string warning;
};

struct evpack_writer {
  const char* clock_name;
  evpack::writer::Stream stream;
};

namespace evpack::writer {
namespace {

static_assert(EVPACK_RUN_ID_SIZE == format::kStreamIdSize);
static_assert(EVPACK_PUBLIC_KEY_SIZE == format::kPublicKeySize);
static_assert(EVPACK_SIGNATURE_SIZE == format::kSignatureSize);

// For when not even an error can be allocated.
evpack_error* OutOfMemory() noexcept {
  static evpack_error error{EVPACK_FAILED, "out of memory"};
  return &error;
}

evpack_error* NewError(evpack_code code, const char* message) noexcept {
  try {
    return new evpack_error{code, message};
  } catch (const std::bad_alloc&) {
    return OutOfMemory();
  }
}

template <typename Call>
evpack_error* Catching(const Call& call) {
  try {
    call();
    return nullptr;
  } catch (const Failure& failure) {
    return NewError(EVPACK_FAILED, failure.what());
  } catch (const std::exception& error) {
    return NewError(EVPACK_REFUSED, error.what());
  }
}

template <typename Type>
Type* Required(Type* pointer, const char* name) {
  if (pointer == nullptr) Fail("the argument '{}' is NULL", name);
  return pointer;
}

std::string_view Bytes(const void* data, size_t size, const char* name) {
  if (size == 0) return "";
  return {static_cast<const char*>(Required(data, name)), size};
}

template <typename Make>
evpack_error* NewKey(evpack_key** out, const Make& make) {
  return Catching([&] {
    Required(out, "out");
    *out = new evpack_key(make());
  });
}

evpack_key KeyFrom(LoadedKey loaded) {
  evpack_key key(std::move(loaded.signer));
  key.warning = std::move(loaded.warning);
  return key;
}

// The caller's signing function and its context.
class Callback {
 public:
  Callback(evpack_sign_callback sign, void* context) : sign_(sign), context_(context) {}
  Callback(const Callback&) = delete;
  Callback& operator=(const Callback&) = delete;
  ~Callback() {
    if (release_ != nullptr) release_(context_);
  }

  void Own(void (*release)(void*)) { release_ = release; }

  std::string Sign(std::string_view message) const {
    std::string signature(format::kSignatureSize, '\0');
    std::array<char, 512> reason = {};
    const int code = sign_(context_, format::Unsigned(message.data()), message.size(),
                           format::Unsigned(signature.data()), reason.data(), reason.size() - 1);
    if (code == 0) return signature;
    if (reason[0] == '\0') Fail("it returned {}", code);
    throw Error(Printable(reason.data()));
  }

 private:
  evpack_sign_callback sign_;
  void* context_;
  void (*release_)(void*) = nullptr;
};

// The output is opened last, so that a refused argument leaves no file behind.
template <typename Open>
evpack_error* NewWriter(const evpack_key* key, const char* name, const uint8_t* run_id,
                        uint32_t flags, evpack_writer** out, const Open& open) {
  return Catching([&] {
    Required(out, "out");
    if ((flags & ~EVPACK_STANDALONE) != 0) Fail("unknown flags {:#x}", flags & ~EVPACK_STANDALONE);
    const format::StreamHeader header{
        .standalone = (flags & EVPACK_STANDALONE) != 0,
        .id = std::string(Bytes(run_id, EVPACK_RUN_ID_SIZE, "run_id")),
        .name = Required(name, "name"),
        .key = Required(key, "key")->signer->public_key()};
    format::CheckStreamName(header.name);
    *out = new evpack_writer{MonoClockName().c_str(), Stream(open(), header, key->signer)};
  });
}

}  // namespace
}  // namespace evpack::writer

using evpack::format::SecretKey;
using evpack::writer::Bytes;
using evpack::writer::Catching;
using evpack::writer::NewKey;
using evpack::writer::NewWriter;
using evpack::writer::Output;
using evpack::writer::Required;

evpack_code evpack_error_code(const evpack_error* error) { return error->code; }

const char* evpack_error_message(const evpack_error* error) { return error->message.c_str(); }

void evpack_error_free(evpack_error* error) {
  if (error != evpack::writer::OutOfMemory()) delete error;
}

evpack_error* evpack_key_generate(const char* name, evpack_key** out) {
  return NewKey(out, [&] { return SecretKey::Generate(Required(name, "name")); });
}

evpack_error* evpack_key_from_seed(const char* name, const void* seed, size_t size,
                                   evpack_key** out) {
  return NewKey(
      out, [&] { return SecretKey::FromSeed(Required(name, "name"), Bytes(seed, size, "seed")); });
}

evpack_error* evpack_key_load(const char* reference, evpack_key** out) {
  return NewKey(out, [&] {
    return evpack::writer::KeyFrom(evpack::writer::LoadKey(Required(reference, "reference")));
  });
}

const char* evpack_key_warning(const evpack_key* key) {
  return key->warning.empty() ? nullptr : key->warning.c_str();
}

evpack_error* evpack_key_from_callback(const char* name, const void* public_key, size_t size,
                                       evpack_sign_callback sign, void* context,
                                       void (*release)(void*), evpack_key** out) {
  return Catching([&] {
    Required(out, "out");
    const auto callback =
        std::make_shared<evpack::writer::Callback>(Required(sign, "sign"), context);
    *out = new evpack_key(std::make_shared<evpack::writer::ExternalSigner>(
        evpack::format::PublicKey{Required(name, "name"),
                                  std::string(Bytes(public_key, size, "public_key"))},
        "the signing callback",
        [callback](std::string_view text) { return callback->Sign(text); }));
    // Last, so that after a refusal the context is still the caller's.
    callback->Own(release);
  });
}

evpack_error* evpack_key_save(const evpack_key* key, const char* path) {
  return Catching([&] {
    const auto* secret = dynamic_cast<const SecretKey*>(Required(key, "key")->signer.get());
    if (secret == nullptr) evpack::Fail("the key is held elsewhere, so there is no secret to save");
    secret->Save(Required(path, "path"));
  });
}

const char* evpack_key_public(const evpack_key* key) { return key->public_text.c_str(); }

void evpack_key_free(evpack_key* key) { delete key; }

evpack_error* evpack_new_run_id(uint8_t* out) {
  return Catching([&] {
    std::ranges::copy(evpack::format::RandomBytes(EVPACK_RUN_ID_SIZE), Required(out, "out"));
  });
}

evpack_error* evpack_open(const char* path, const evpack_key* key, const char* name,
                          const uint8_t* run_id, uint32_t flags, evpack_writer** out) {
  return NewWriter(key, name, run_id, flags, out,
                   [&] { return Output::Create(Required(path, "path")); });
}

evpack_error* evpack_open_fd(int fd, const evpack_key* key, const char* name, const uint8_t* run_id,
                             uint32_t flags, evpack_writer** out) {
  return NewWriter(key, name, run_id, flags, out, [&] { return Output::Borrow(fd); });
}

evpack_error* evpack_append(evpack_writer* writer, const void* record, size_t size) {
  return Catching(
      [&] { Required(writer, "writer")->stream.Append(Bytes(record, size, "record")); });
}

evpack_error* evpack_append_now(evpack_writer* writer, const void* record, size_t size) {
  return Catching(
      [&] { Required(writer, "writer")->stream.AppendNow(Bytes(record, size, "record")); });
}

const char* evpack_clock_name(const evpack_writer* writer) { return writer->clock_name; }

evpack_error* evpack_attach(evpack_writer* writer, const char* name, const void* content,
                            size_t size) {
  return Catching([&] {
    Required(writer, "writer")
        ->stream.Attach(Required(name, "name"), Bytes(content, size, "content"));
  });
}

evpack_error* evpack_flush(evpack_writer* writer) {
  return Catching([&] { Required(writer, "writer")->stream.Flush(); });
}

evpack_error* evpack_seal(evpack_writer* writer) {
  return Catching([&] { Required(writer, "writer")->stream.Seal(std::nullopt); });
}

evpack_error* evpack_seal_at(evpack_writer* writer, int64_t wall_ns) {
  return Catching([&] { Required(writer, "writer")->stream.Seal(wall_ns); });
}

evpack_error* evpack_latest_checkpoint(const evpack_writer* writer, evpack_checkpoint* out) {
  return Catching([&] {
    const auto [checkpoint, note] = Required(writer, "writer")->stream.Latest();
    // The limits on names keep both strings well inside their arrays.
    *Required(out, "out") = {};
    checkpoint.origin.copy(out->origin, sizeof(out->origin) - 1);
    out->size = checkpoint.size;
    std::ranges::copy(checkpoint.root, out->root);
    note.copy(out->note, sizeof(out->note) - 1);
  });
}

void evpack_close(evpack_writer* writer) {
  // The fork may have caught another thread in the middle of changing it, so a child leaves it be.
  if (writer != nullptr && !writer->stream.InForkedChild()) delete writer;
}
