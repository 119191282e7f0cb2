<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** Every server and workload, a row each. */
final class Catalog
{
    /** Names for several workloads. */
    public const GROUPS = [
        'wide' => 'hello latency classic http2 file-* tls* streams headers echo session ini environment gzip connect '
            . 'access-log workers-64 json-* form-* upload-* response-*',
    ];

    /** @return array<string, Server\Server> Ratios are relative to the first that runs. */
    public static function servers(Options $options): array
    {
        $build = $options->path('build') ?? (getenv('YOKE_BUILD') ?: dirname(__DIR__, 2) . '/build');

        return [
            'yoke' => new Server\Yoke($build),
            'yoke-threads' => new Server\Yoke($options->path('threads')),
            'floor' => new Server\Floor(),
            'workerman' => new Server\Workerman($options->path('workerman')),
            'swoole-base' => new Server\Swoole($options->path('swoole'), 'base'),
            'swoole-process' => new Server\Swoole($options->path('swoole'), 'process'),
            'frankenphp' => new Server\FrankenPhp($options->path('frankenphp')),
            'nginx' => new Server\Nginx(),
            'fpm' => new Server\NginxFpm(keepAlive: true),
            'fpm-small' => new Server\NginxFpm(keepAlive: false),
        ];
    }

    /** @return array<string, Workload\Workload> */
    public static function workloads(Options $options): array
    {
        $apps = dirname(__DIR__) . '/apps';
        $hello = new Route('/?name=world', 'Hello, world! (GET)');
        $file = static function (string $name, int $kib) use ($apps): Workload\Steady {
            $route = new Route("/$name", str_repeat('0123456789abcdef', $kib * 64), 'image/png');

            return new Workload\Steady(new Setup("$apps/files", files: [$name => $route->body]), $route);
        };

        return [
            'hello' => new Workload\Steady(new Setup("$apps/hello"), $hello),
            ...Workload\Framework::workloads(),
            'classic' => new Workload\Steady(new Setup("$apps/hello", classic: true), $hello),
            'wordpress' => new Workload\WordPress("$apps/wordpress"),
            'latency' => new Workload\Steady(new Setup("$apps/hello", connections: 1), $hello, 'p50 us'),
            'crowd' => new Workload\Crowd("$apps/hello", $hello),
            'file-small' => $file('1k.png', 1),
            'file-medium' => $file('64k.png', 64),
            'file-large' => $file('1m.png', 1024),
            'http2' => new Workload\Multiplexed("$apps/hello", $hello),
            'tls' => new Workload\Encrypted(1024, keepAlive: true),
            'tls-large' => new Workload\Encrypted(1024 * 1024, keepAlive: true),
            'tls-handshake' => new Workload\Encrypted(1024, keepAlive: false),
            'mixed' => new Workload\MixedRoutes("$apps/probe"),
            'park' => new Workload\Park("$apps/probe"),
            'parked' => new Workload\Parked("$apps/probe", $options->count('parked')),
            'streams' => new Workload\Streams("$apps/probe", $options->count('parked')),
            'database' => new Workload\Database("$apps/database"),
            'recycle' => new Workload\Recycle("$apps/recycle"),
            'tasks' => new Workload\Tasks("$apps/tasks"),
            'soak' => new Workload\Soak("$apps/probe", $options->count('requests')),
            ...Wide::workloads($apps, $hello),
        ];
    }
}
