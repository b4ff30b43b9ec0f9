/* Writes a PNG image with stb, and reads it back. */
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STB_IMAGE_WRITE_IMPLEMENTATION
#define STB_IMAGE_WRITE_STATIC
#define STBI_ONLY_PNG
#define STBI_NO_LINEAR
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>

enum { SIDE = 32, CHANNELS = 3 };

int main(void) {
  static unsigned char pixels[SIDE * SIDE * CHANNELS];
  for (unsigned i = 0; i < sizeof pixels; i++) pixels[i] = i * i / 97 % 23 * 11;
  int size, width, height, channels;
  unsigned char *file = stbi_write_png_to_mem(pixels, 0, SIDE, SIDE, CHANNELS, &size);
  unsigned char *again = stbi_load_from_memory(file, size, &width, &height, &channels, CHANNELS);
  return memcmp(pixels, again, sizeof pixels) != 0;
}
