<?php

declare(strict_types=1);

namespace Yoke\Bench\Server;

use Yoke\Bench\Instance;
use Yoke\Bench\Process;
use Yoke\Bench\Setup;

/** floor.c, answering with the application's floor.txt: what the kernel alone charges for a request. */
final class Floor implements Server
{
    public function supports(Setup $setup): bool
    {
        return !$setup->accessLog && $setup->workers === 1 && is_file("$setup->app/floor.txt");
    }

    public function prepare(): void
    {
    }

    public function start(Instance $instance): void
    {
        $program = "$instance->folder/floor";
        Process::run(['gcc', '-std=c17', '-O2', '-o', $program, dirname(__DIR__, 2) . '/floor.c']);
        $body = rtrim((string) file_get_contents("{$instance->setup->app}/floor.txt"), "\n");
        $instance->startServer([$program, (string) $instance->port, $body]);
    }
}
