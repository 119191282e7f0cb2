<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** Which cores the server and the load may use, each as a list for taskset. */
final class Cores
{
    private function __construct(public readonly string $server, public readonly string $load)
    {
    }

    public static function shared(): self
    {
        $status = (string) file_get_contents('/proc/self/status');
        if (preg_match('/^Cpus_allowed_list:\s*(\S+)/m', $status, $match) !== 1) {
            throw new Failure('/proc/self/status does not list the usable cores');
        }

        return new self($match[1], $match[1]);
    }

    public static function apart(): self
    {
        $usable = self::shared()->server;
        if (preg_match('/^(\d+)[,-](?:.*[,-])?(\d+)$/', $usable, $match) !== 1) {
            throw new Failure("two cores are needed, one for the server and one for the load; only $usable is usable");
        }

        return new self($match[1], $match[2]);
    }
}
