<?php

namespace Yoke\Tests\Soak;

/** Undoes a content coding. PHP has only gzip, and a program for each response would cost more than the server does. */
final class Decoder
{
    private const ROOM = 2 * Exchange::MAX_BYTES;

    /** Null if the bytes are not of that coding. */
    public static function decode(?string $coding, string $bytes): ?string
    {
        return match ($coding) {
            null => $bytes,
            'gzip' => is_string($text = @gzdecode($bytes)) ? $text : null,
            'br' => self::brotli($bytes),
            'zstd' => self::zstd($bytes),
        };
    }

    private static function brotli(string $bytes): ?string
    {
        static $library, $out;
        $library ??= \FFI::cdef('int BrotliDecoderDecompress(size_t, const char *, size_t *, char *);', 'libbrotlidec.so.1');
        $out ??= $library->new('char[' . self::ROOM . ']');
        $length = $library->new('size_t[1]');
        $length[0] = self::ROOM;
        return $library->BrotliDecoderDecompress(strlen($bytes), $bytes, $length, $out) ? \FFI::string($out, $length[0]) : null;
    }

    private static function zstd(string $bytes): ?string
    {
        static $library, $out;
        $library ??= \FFI::cdef('ssize_t ZSTD_decompress(char *, size_t, const char *, size_t);', 'libzstd.so.1');
        $out ??= $library->new('char[' . self::ROOM . ']');
        $length = $library->ZSTD_decompress($out, self::ROOM, $bytes, strlen($bytes));
        return $length >= 0 ? \FFI::string($out, $length) : null;
    }
}
