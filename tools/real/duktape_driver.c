// Runs a script in Duktape: duktape SCRIPT ROUNDS
#include <stdio.h>
#include <stdlib.h>

#include "duktape.h"

static duk_ret_t print(duk_context *context) {
  puts(duk_safe_to_string(context, 0));
  return 0;
}

static int push_file(duk_context *context, const char *path) {
  static char text[1 << 16];
  FILE *file = fopen(path, "rb");
  if (!file)
    return 0;
  duk_push_lstring(context, text, fread(text, 1, sizeof text, file));
  fclose(file);
  return 1;
}

int main(int argc, char **argv) {
  duk_context *context = duk_create_heap_default();
  if (argc != 3 || !push_file(context, argv[1])) {
    fprintf(stderr, "usage: %s SCRIPT ROUNDS\n", argv[0]);
    return 2;
  }
  duk_push_c_function(context, print, 1);
  duk_put_global_string(context, "print");
  duk_push_int(context, atoi(argv[2]));
  duk_put_global_string(context, "rounds");
  int failed = duk_peval(context) != 0;
  if (failed)
    fprintf(stderr, "%s\n", duk_safe_to_string(context, -1));
  duk_destroy_heap(context);
  return failed;
}
