<?php

namespace Yoke\Tests;

/** What the session tests share. Their applications can use fixtures/sessions/store.php. */
abstract class SessionCase extends ServerTestCase
{
    protected const PARKED = 'gate($_GET["gate"] ?? "gate", park: true);';

    /** Serves a handler's body with one of stores(). */
    protected function app(string $handler, string $store = 'files', string $boot = '', array $env = [], array $ini = []): Server
    {
        if (str_starts_with($store, 'redis')) {
            $this->requireExtension('redis');
            $ini += ['session.save_handler' => 'redis', 'session.save_path' => "unix://{$this->redis()}"];
        }
        if ($store === 'redis with locking') {
            $ini += ['redis.session.locking_enabled' => 1, 'redis.session.lock_retries' => -1, 'redis.session.lock_expire' => 60];
        }
        $boot .= match ($store) {
            'user at bootstrap' => 'session_set_save_handler(new Store());',
            'wrapped files at bootstrap' => 'session_set_save_handler(new WrappedFiles());',
            default => '',
        };
        $choose = match ($store) {
            'user in the request' => 'session_set_save_handler(new Store());',
            'wrapped files in the request' => 'session_set_save_handler(new WrappedFiles(), false);',
            default => '',
        };
        return $this->worker(
            $choose . $handler,
            boot: "require __DIR__ . '/store.php'; $boot",
            env: $env,
            ini: $ini + ['session.upload_progress.enabled' => 0, 'session.gc_probability' => 0],
            files: ['store.php' => file_get_contents(__DIR__ . '/fixtures/sessions/store.php')],
        );
    }

    public static function stores(): array
    {
        return self::lockingStores() + self::cases('redis', 'user at bootstrap', 'user in the request');
    }

    public static function lockingStores(): array
    {
        return self::cases('files', 'redis with locking', 'wrapped files at bootstrap', 'wrapped files in the request');
    }

    protected static function cases(string ...$names): array
    {
        return array_combine($names, array_map(fn ($name) => [$name], $names));
    }

    protected static function as(string $id): array
    {
        return ['Cookie' => "PHPSESSID=$id"];
    }
}
