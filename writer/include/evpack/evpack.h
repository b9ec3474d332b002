// Writes signed streams of serialized evpack.v1.Record messages. It needs no protobuf library.
//
// A function that can fail returns NULL on success, and otherwise an error for the caller to free;
// it fills its `out` argument only on success. Strings end in NUL. Nothing that an argument points
// to is kept after the call.
#ifndef EVPACK_EVPACK_H_
#define EVPACK_EVPACK_H_

// NOLINTBEGIN(modernize-*,readability-identifier-naming): this header is C.
#include <stddef.h>
#include <stdint.h>

#define EVPACK_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct evpack_error evpack_error;
typedef struct evpack_key evpack_key;
typedef struct evpack_writer evpack_writer;

typedef enum evpack_code {
  // The call had no effect. A writer can still be used.
  EVPACK_REFUSED = 1,
  // Writing or signing failed. The writer gives this same error from now on.
  EVPACK_FAILED = 2
} evpack_code;

EVPACK_API evpack_code evpack_error_code(const evpack_error* error);
// Lives as long as the error.
EVPACK_API const char* evpack_error_message(const evpack_error* error);
// Accepts NULL.
EVPACK_API void evpack_error_free(evpack_error* error);

// A key's name is 1 to 128 visible ASCII characters, none of them `+`.
EVPACK_API evpack_error* evpack_key_generate(const char* name, evpack_key** out);
// The same 32 bytes give the same key.
EVPACK_API evpack_error* evpack_key_from_seed(const char* name, const void* seed, size_t size,
                                              evpack_key** out);
// `reference` is one of:
//   a path            a key file
//   env:NAME          a variable that holds a key file's text, or another reference
//   ssh-agent:PUBLIC  an Ed25519 key in the agent at $SSH_AUTH_SOCK, named by its public key (ours
//                     or OpenSSH's) or by a file of that; the agent has 10 s for each answer
//   ssh-agent         the agent's only Ed25519 key
EVPACK_API evpack_error* evpack_key_load(const char* reference, evpack_key** out);
// NULL, or a line to show the user: others can read the key's file. Lives as long as the key.
EVPACK_API const char* evpack_key_warning(const evpack_key* key);

#define EVPACK_PUBLIC_KEY_SIZE 32
#define EVPACK_SIGNATURE_SIZE 64
// Puts the plain Ed25519 signature of `message` (not of its hash) in the EVPACK_SIGNATURE_SIZE
// bytes at `signature`, and returns 0. Otherwise it may put a reason in the `reason_size` bytes at
// `reason`. It runs inside a call on a writer, which it must not use, and writers that share the
// key may call it at once. The writer waits for it, so it must keep a timeout of its own.
typedef int (*evpack_sign_callback)(void* context, const uint8_t* message, size_t size,
                                    uint8_t* signature, char* reason, size_t reason_size);
// A key that is held elsewhere, as in a KMS. `public_key` is EVPACK_PUBLIC_KEY_SIZE raw bytes. Each
// signature is verified before it is written. On success `context` is kept, and given to `release`,
// unless that is NULL, once the key and all its writers are freed.
EVPACK_API evpack_error* evpack_key_from_callback(const char* name, const void* public_key,
                                                  size_t size, evpack_sign_callback sign,
                                                  void* context, void (*release)(void* context),
                                                  evpack_key** out);

// Writes a file of mode 0600, and never overwrites one. Refuses a key that is held elsewhere.
EVPACK_API evpack_error* evpack_key_save(const evpack_key* key, const char* path);
// `name+id+base64`, for a policy. Lives as long as the key.
EVPACK_API const char* evpack_key_public(const evpack_key* key);
// Accepts NULL. Writers that were opened with the key go on working.
EVPACK_API void evpack_key_free(evpack_key* key);

#define EVPACK_RUN_ID_SIZE 16
// Fills EVPACK_RUN_ID_SIZE bytes at random. Every stream of a run has the same id.
EVPACK_API evpack_error* evpack_new_run_id(uint8_t* out);

// A flag: the stream belongs to no run, and plans can pin it. `run_id` is then its own id.
#define EVPACK_STANDALONE 1u

// These start a stream, whose `name` is 1 to 64 of a-z, 0-9, `.`, `_` and `-`. Any thread may then
// use the writer. It starts no thread, and refuses every call from a forked child.
//
// Creates `path`, which must not exist.
EVPACK_API evpack_error* evpack_open(const char* path, const evpack_key* key, const char* name,
                                     const uint8_t* run_id, uint32_t flags, evpack_writer** out);
// Writes to a file, pipe or socket that stays the caller's. If its reader has gone, that is an
// error and raises no SIGPIPE.
EVPACK_API evpack_error* evpack_open_fd(int fd, const evpack_key* key, const char* name,
                                        const uint8_t* run_id, uint32_t flags, evpack_writer** out);

// Appends a serialized record of at most 8 MiB, which must not be a seal. Records are signed and
// written when about 1 MiB has gathered, or when one comes a second or more after the oldest that
// still waits. A writer that may fall idle should flush on a timer.
EVPACK_API evpack_error* evpack_append(evpack_writer* writer, const void* record, size_t size);
// The same for a record without `wall_ns` and `mono_ns`. They are set as it takes its place, so
// that position and time agree whichever thread calls.
EVPACK_API evpack_error* evpack_append_now(evpack_writer* writer, const void* record, size_t size);
// The `Source.clock` of records that evpack_append_now dates. Lives as long as the writer.
EVPACK_API const char* evpack_clock_name(const evpack_writer* writer);
// Adds at most 64 MiB that can be redacted later, under a name of 1 to 4096 bytes.
EVPACK_API evpack_error* evpack_attach(evpack_writer* writer, const char* name, const void* content,
                                       size_t size);

// On success, all that was appended is signed and on disk.
EVPACK_API evpack_error* evpack_flush(evpack_writer* writer);
// These end the stream, dated now or at `wall_ns`, and flush.
EVPACK_API evpack_error* evpack_seal(evpack_writer* writer);
EVPACK_API evpack_error* evpack_seal_at(evpack_writer* writer, int64_t wall_ns);

typedef struct evpack_checkpoint {
  // The fields of an evpack.v1.Pin, for another stream to cite.
  char origin[128];
  uint64_t size;
  uint8_t root[32];
  // The signed note, to keep elsewhere.
  char note[1024];
} evpack_checkpoint;

// Flush first if it must cover all that was appended.
EVPACK_API evpack_error* evpack_latest_checkpoint(const evpack_writer* writer,
                                                  evpack_checkpoint* out);

// Frees the writer and writes nothing, so a stream that was not sealed stays unsealed. Accepts
// NULL. No other call on the writer may be under way.
EVPACK_API void evpack_close(evpack_writer* writer);

#ifdef __cplusplus
}
#endif
// NOLINTEND(modernize-*,readability-identifier-naming)

#endif  // EVPACK_EVPACK_H_
