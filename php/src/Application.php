<?php

declare(strict_types=1);

namespace Yoke;

/** What the ready worker scripts share: they lie outside the application, and stand in for its public/index.php. */
final class Application
{
    private static ?string $frontController = null;

    /**
     * Runs `$serve` for the application in the server's working directory, from its public folder as PHP-FPM would.
     *
     * @param \Closure(string): void $serve gets the application's folder
     */
    public static function enter(\Closure $serve): void
    {
        $folder = working_directory();
        if (!is_file("$folder/public/index.php")) {
            throw new \RuntimeException("There is no public/index.php in $folder: start yoke in the application's folder");
        }
        chdir("$folder/public");
        $_SERVER['SCRIPT_FILENAME'] = self::$frontController = "$folder/public/index.php";
        try {
            $serve($folder);
        } catch (\Throwable $failure) {
            // The framework's handler would render a page that nobody reads, in place of the cause of the failed boot.
            set_exception_handler(null);
            throw $failure;
        }
    }

    /** A router takes the script's name off a URL such as /index.php/about, so a request must not name the worker's. */
    public static function nameFrontController(): void
    {
        if (self::$frontController !== null) {
            $_SERVER['SCRIPT_FILENAME'] = self::$frontController;
            $_SERVER['SCRIPT_NAME'] = $_SERVER['PHP_SELF'] = $_SERVER['DOCUMENT_URI'] = '/index.php';
        }
    }

    /** One worker says what someone used to PHP-FPM would not expect. */
    public static function noteDebugMode(string $framework): void
    {
        if (oxphp_worker_id() === 0) {
            echo "$framework is in debug mode. It stays booted, so edits show only with --watch or after `yoke reload`\n";
        }
    }
}
