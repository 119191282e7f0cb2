<?php

/*
 * Usage: php executable-to-library.php EXECUTABLE LIBRARY
 *
 * Copies a position-independent `php` executable as a libphp.so, for a PHP that comes without one. For tests only.
 *
 * Such an executable already exports the whole engine, and differs from a library in two ways that matter:
 * - A flag tells the linker and the loader to refuse it. The copy has the flag cleared.
 * - Its code reaches its own globals directly, so a program that copied one (gcc's default) would not share it. The
 *   copy marks them protected, which turns that mistake into a link error. Compile with -mno-direct-extern-access.
 */

declare(strict_types=1);

const ET_DYN = 3;
const EM_X86_64 = 62;
const SHT_RELA = 4;
const SHT_DYNAMIC = 6;
const SHT_DYNSYM = 11;
const SHF_TLS = 0x400;
const DT_FLAGS_1 = 0x6ffffffb;
const DF_1_PIE = 0x8000000;
const R_X86_64_COPY = 5;
const STT_OBJECT = 1;
const STV_PROTECTED = 3;

function refuse(string $reason): never
{
    fwrite(STDERR, "cannot make a library of this executable: $reason\n");
    exit(1);
}

function overwrite(string &$image, int $offset, string $bytes): void
{
    foreach (str_split($bytes) as $index => $byte) {
        $image[$offset + $index] = $byte;
    }
}

/** Yields the offset of each entry in the sections of one type. */
function entries(array $sections, int $type): Generator
{
    foreach ($sections as $section) {
        if ($section['type'] === $type) {
            for ($at = 0; $at < $section['size']; $at += $section['step']) {
                yield $section['offset'] + $at;
            }
        }
    }
}

[, $executable, $library] = $argv;
$image = file_get_contents($executable);

$header = unpack('a4magic/@16/vtype/vmachine/@40/Psections/@58/vstep/vcount', $image);
if ([$header['magic'], $header['type'], $header['machine']] !== ["\x7fELF", ET_DYN, EM_X86_64]) {
    refuse('it is not a position-independent x86-64 program');
}

$sections = [];
for ($index = 0; $index < $header['count']; $index++) {
    $offset = $header['sections'] + $index * $header['step'];
    $sections[] = $section = unpack('x4/Vtype/Pflags/x8/Poffset/Psize/x16/Pstep', $image, $offset);
    if ($section['flags'] & SHF_TLS) {
        refuse('its thread-local variables have fixed places');
    }
}

foreach (entries($sections, SHT_RELA) as $offset) {
    if (unpack('x8/Vtype', $image, $offset)['type'] === R_X86_64_COPY) {
        refuse("it holds copies of other libraries' variables");
    }
}

foreach (entries($sections, SHT_DYNAMIC) as $offset) {
    $entry = unpack('Ptag/Pvalue', $image, $offset);
    if ($entry['tag'] === DT_FLAGS_1) {
        overwrite($image, $offset, pack('PP', DT_FLAGS_1, $entry['value'] & ~DF_1_PIE));
    }
}

foreach (entries($sections, SHT_DYNSYM) as $offset) {
    $symbol = unpack('x4/Cinfo/x/vsection', $image, $offset);
    if ($symbol['section'] !== 0 && ($symbol['info'] & 0xf) === STT_OBJECT) {
        overwrite($image, $offset + 5, chr(STV_PROTECTED));
    }
}

exit(file_put_contents($library, $image) === strlen($image) ? 0 : 1);
