<?php

namespace Yoke\Tests;

/** The programs under test, from $YOKE_BUILD or build/. */
final class Build
{
    private static ?Folder $copy = null;

    public static function checkout(): string
    {
        return dirname(__DIR__, 3);
    }

    public static function directory(): string
    {
        return getenv('YOKE_BUILD') ?: self::checkout() . '/build';
    }

    /** The path of a copy, since the user that yoke becomes may not be able to enter the checkout. */
    public static function program(string $name = 'yoke'): string
    {
        if (self::$copy === null) {
            $copy = new Folder();
            foreach (['yoke', 'yoke-engine'] as $program) {
                $path = self::directory() . "/$program";
                is_file($path) || throw new \RuntimeException("$path is missing: run scripts/build, or set YOKE_BUILD");
                $copy->write($program, file_get_contents($path), 0755);
            }
            chmod($copy->path, 0755);
            self::$copy = $copy;
        }
        return self::$copy->path . "/$name";
    }

    /** Puts php/ where the copy of yoke looks for it, and returns its path. */
    public static function adapters(): string
    {
        $path = dirname(self::program()) . '/php';
        if (!is_dir($path)) {
            $files = Folder::filesOf(self::directory() . '/php', 'php/');
            array_map(self::$copy->write(...), array_keys($files), $files);
        }
        return $path;
    }

    /** The variables of the test run that reach yoke: those that choose or instrument the engine. */
    public static function environment(): array
    {
        $names = '/^(PHP_ENGINE|PHP_INI_SCAN_DIR|LD_LIBRARY_PATH|USE_ZEND_ALLOC|(A|L|T|UB)SAN_OPTIONS)$/';
        return array_filter(getenv(), fn ($name) => preg_match($names, $name), ARRAY_FILTER_USE_KEY);
    }
}
