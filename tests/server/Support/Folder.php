<?php

namespace Yoke\Tests;

/** A temporary folder that a server may write to whichever user it runs as. Others cannot guess its name. */
final class Folder
{
    private static ?string $root = null;

    public readonly string $path;

    public function __construct()
    {
        if (self::$root === null) {
            // Not TMPDIR: that may be private to root, or too long for the path of a Unix socket.
            self::$root = realpath('/tmp') . '/yoke-tests-' . bin2hex(random_bytes(4));
            mkdir(self::$root);
            chmod(self::$root, 0711);
        }
        $this->path = self::$root . '/' . bin2hex(random_bytes(6));
        $this->makeDirectory('');
    }

    public function makeDirectory(string $name): string
    {
        $path = rtrim("$this->path/$name", '/');
        $mask = umask(0);
        is_dir($path) || mkdir($path, 0777, true);
        umask($mask);
        return $path;
    }

    /** Creates or replaces a file in one step, and returns its path. */
    public function write(string $name, string $contents, int $mode = 0666): string
    {
        $draft = $this->makeDirectory(dirname($name)) . '/.draft';
        file_put_contents($draft, $contents);
        chmod($draft, $mode);
        rename($draft, "$this->path/$name");
        return "$this->path/$name";
    }

    /** The contents of a file, or '' if there is none. */
    public function read(string $name): string
    {
        clearstatcache();
        return is_file("$this->path/$name") ? file_get_contents("$this->path/$name") : '';
    }

    public function remove(): void
    {
        self::removeTree($this->path);
    }

    /** The files below a folder of the checkout, by relative name, as the `files` option takes them. */
    public static function filesOf(string $directory, string $prefix = ''): array
    {
        $files = [];
        foreach (array_diff(scandir($directory), ['.', '..']) as $name) {
            $files += is_dir("$directory/$name")
                ? self::filesOf("$directory/$name", "$prefix$name/")
                : ["$prefix$name" => file_get_contents("$directory/$name")];
        }
        return $files;
    }

    public static function removeAll(): void
    {
        if (self::$root !== null) {
            self::removeTree(self::$root);
        }
    }

    private static function removeTree(string $path): void
    {
        clearstatcache();
        if (is_link($path) || !is_dir($path)) {
            @unlink($path);
            return;
        }
        chmod($path, 0700);
        foreach (array_diff(scandir($path), ['.', '..']) as $name) {
            self::removeTree("$path/$name");
        }
        rmdir($path);
    }
}
