// Compiles as C and links without protobuf, which is half of what it tests.
#include <stdio.h>
#include <string.h>

#include "evpack/evpack.h"

static int failures = 0;

// `words` is part of the expected message, or NULL if the call should succeed.
static void Expect(evpack_error* error, evpack_code code, const char* words) {
  const char* message = error ? evpack_error_message(error) : "success";
  const int met =
      words ? error && evpack_error_code(error) == code && strstr(message, words) : !error;
  if (!met) {
    printf("expected %s, got %s\n", words ? words : "success", message);
    ++failures;
  }
  evpack_error_free(error);
}

static void Succeeds(evpack_error* error) { Expect(error, EVPACK_REFUSED, NULL); }

int main(void) {
  FILE* file = tmpfile();
  FILE* read_only = fopen("/dev/null", "r");
  if (!file || !read_only) return 1;
  evpack_key* key = NULL;
  evpack_writer* writer = NULL;
  uint8_t id[EVPACK_RUN_ID_SIZE];
  Succeeds(evpack_key_generate("tester", &key));
  Succeeds(evpack_new_run_id(id));

  Expect(evpack_open_fd(fileno(file), NULL, "c", id, 0, &writer), EVPACK_REFUSED, "'key' is NULL");
  Expect(evpack_open_fd(fileno(file), key, "c", id, 2, &writer), EVPACK_REFUSED, "unknown flags");
  Expect(evpack_open_fd(fileno(read_only), key, "c", id, 0, &writer), EVPACK_FAILED,
         "cannot write");
  Succeeds(evpack_open_fd(fileno(file), key, "c", id, 0, &writer));
  evpack_key_free(key);

  const char heartbeat[] = {0x18, 1, 0x6A, 0};
  const char dated[] = {0x09, 1, 0, 0, 0, 0, 0, 0, 0};
  const char seal[] = {0x7A, 0};
  Succeeds(evpack_append_now(writer, heartbeat, sizeof heartbeat));
  Succeeds(evpack_append(writer, dated, sizeof dated));
  Expect(evpack_append_now(writer, dated, sizeof dated), EVPACK_REFUSED, "already has a time");
  Expect(evpack_append(writer, heartbeat, 3), EVPACK_REFUSED, "not a serialized");
  Expect(evpack_append(writer, seal, sizeof seal), EVPACK_REFUSED, "seal the stream instead");
  Succeeds(evpack_attach(writer, "empty", NULL, 0));
  Succeeds(evpack_seal(writer));

  evpack_checkpoint checkpoint = {0};
  Succeeds(evpack_latest_checkpoint(writer, &checkpoint));
  // The header, a chunk and the attachment, each with its checkpoint, then the sealing chunk.
  if (checkpoint.size != 7 || strstr(checkpoint.note, checkpoint.origin) != checkpoint.note) {
    printf("unexpected checkpoint:\n%s", checkpoint.note);
    ++failures;
  }
  evpack_close(writer);
  return failures != 0;
}
