<?php

declare(strict_types=1);

namespace Yoke\Bench;

/** What a workload asks of every server alike. */
final class Setup
{
    /**
     * @param string $app The application's folder. Each server looks for its own entry file there.
     * @param int $connections The most connections that will be open at once.
     * @param bool $parks Whether one worker has to hold a parked request for each of them.
     * @param bool $pinned Whether the server gets one core and the load another, or both get all.
     * @param array<string, string> $files Static files by name, which then make up the document root.
     * @param bool $classic Whether each request runs public/index.php anew.
     * @param bool $http2 Whether clients speak HTTP/2.
     * @param bool $tls Whether it speaks TLS, with Instance::certificate().
     * @param bool $hooks Whether ordinary blocking calls have to park.
     */
    public function __construct(
        public readonly string $app,
        public readonly int $connections = 64,
        public readonly int $workers = 1,
        public readonly bool $parks = false,
        public readonly bool $pinned = true,
        public readonly array $files = [],
        public readonly bool $classic = false,
        public readonly bool $http2 = false,
        public readonly bool $tls = false,
        public readonly bool $hooks = false,
    ) {
    }

    /** @return array<string, string> */
    public function ini(): array
    {
        return [
            'opcache.enable' => '1',
            'opcache.enable_cli' => '1',
            'opcache.validate_timestamps' => '0',
            'opcache.file_update_protection' => '0',
            'opcache.max_accelerated_files' => '20000',
            'opcache.jit' => 'disable',
            'zend.assertions' => '-1',
            'expose_php' => '0',
            'memory_limit' => $this->parks ? '4G' : '128M',
        ];
    }

    /** @return list<string> */
    public function iniArguments(): array
    {
        $arguments = [];
        foreach ($this->ini() as $name => $value) {
            array_push($arguments, '-d', "$name=$value");
        }

        return $arguments;
    }
}
