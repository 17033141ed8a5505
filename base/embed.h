/* Builds a text file into the program, as the string `name`. The path is from the project's root,
 * and the Makefile lists the file as a prerequisite. */
#pragma once

#define EMBED_TEXT(name, path)                                                                     \
    __asm__(".pushsection .rodata\n" #name ": .incbin \"" path "\"\n.byte 0\n.popsection");        \
    extern const char name[] __attribute__((visibility("hidden")))
