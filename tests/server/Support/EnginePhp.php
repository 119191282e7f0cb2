<?php

namespace Yoke\Tests;

/** The PHP inside yoke-engine, which need not be the one that runs the tests. */
final class EnginePhp
{
    private static ?self $cached = null;

    private function __construct(
        public readonly string $version,
        public readonly int $versionId,
        public readonly bool $zts,
        public readonly array $extensions,
    ) {
    }

    public static function get(): self
    {
        if (self::$cached === null) {
            $server = new Server(Script::worker(
                'echo json_encode([PHP_VERSION, PHP_VERSION_ID, (bool) PHP_ZTS, get_loaded_extensions()]);',
            ));
            try {
                self::$cached = new self(...$server->waitUntilReady()->get()->json());
            } finally {
                $server->destroy();
            }
        }
        return self::$cached;
    }

    public function has(string $extension): bool
    {
        return in_array(strtolower($extension), array_map('strtolower', $this->extensions), true);
    }
}
