<?php

namespace Yoke\Tests;

/** Real database servers, each started when a test of the class first asks for it. */
final class Databases
{
    /** Not the address on which other tests take ports while a server starts. */
    public const HOST = '127.0.0.2';

    /** name => [Process, address] */
    private static array $running = [];
    /** name => a function that starts it and waits until it answers */
    private static array $starters = [];

    /** The variables that fixtures/connections/clients.php needs for a kind of client. */
    public static function environment(string $kind): array
    {
        return ['DB_KIND' => $kind, 'DB_ADDRESS' => self::address($kind === 'stream_tls' ? 'redis-tls' : self::serverOf($kind))];
    }

    public static function serverOf(string $kind): string
    {
        return match (true) {
            str_contains($kind, 'mysql') => 'mariadb',
            str_contains($kind, 'pgsql') => 'postgres',
            str_contains($kind, 'sqlite') => 'sqlite',
            default => 'redis',
        };
    }

    /** A port on HOST, or for SQLite a file. Redis takes TLS on the port that `redis-tls` names. */
    public static function address(string $server): string
    {
        if ($server === 'redis-tls') {
            self::address('redis');
            return self::$running['redis'][2];
        }
        return (self::$running[$server] ??= self::$server(new Folder()))[1];
    }

    /** Shuts a server down, with its clients still connected, and starts it on the same port and data. */
    public static function restart(string $server): void
    {
        self::$running[$server][0]->signal($server === 'postgres' ? SIGINT : SIGTERM);
        self::$running[$server][0]->wait(60);
        self::$running[$server][0] = self::$starters[$server]();
    }

    public static function stopAll(): void
    {
        foreach (self::$running as $name => [$process]) {
            // Killed outright, PostgreSQL would leave its shared memory behind.
            if ($name === 'postgres') {
                $process->signal(SIGQUIT);
                $process->wait();
            }
            $process?->kill();
        }
        self::$running = [];
    }

    private static function freePort(): string
    {
        $socket = stream_socket_server('tcp://' . self::HOST . ':0');
        return explode(':', stream_socket_get_name($socket, false))[1];
    }

    private static function start(string $server, array $command, Folder $folder, callable $connect): Process
    {
        self::$starters[$server] = function () use ($command, $folder, $connect) {
            $process = new Process($command, cwd: $folder->path);
            Wait::until(function () use ($process, $connect) {
                try {
                    return $connect($process);
                } catch (\PDOException) {
                    return $process->isRunning() ? null : throw new \RuntimeException($process->stderr());
                }
            }, 'the database to start', 60);
            return $process;
        };
        return self::$starters[$server]();
    }

    private static function mariadb(Folder $folder): array
    {
        $port = self::freePort();
        $connect = fn () => new \PDO("mysql:unix_socket=$folder->path/socket");
        $process = self::start('mariadb', [
            'mariadbd', '--no-defaults', '--user=' . posix_getpwuid(posix_geteuid())['name'],
            '--datadir=' . $folder->makeDirectory('data'), "--socket=$folder->path/socket", "--tmpdir=$folder->path",
            '--bind-address=' . self::HOST, "--port=$port", '--skip-grant-tables', '--skip-name-resolve',
            '--innodb-log-file-size=4M', '--innodb-buffer-pool-size=16M', '--innodb-flush-log-at-trx-commit=0',
            '--innodb-use-native-aio=0', '--debug-no-sync', '--max-connections=500',
        ], $folder, $connect);
        $connect()->exec('CREATE DATABASE test');
        return [$process, $port];
    }

    private static function postgres(Folder $folder): array
    {
        $versions = glob('/usr/lib/postgresql/*/bin/initdb');
        natsort($versions);
        $bin = dirname(end($versions));
        $user = posix_geteuid() === 0 ? ['setpriv', '--reuid=nobody', '--regid=nogroup', '--clear-groups'] : [];
        $data = "$folder->path/data";
        $init = [...$user, "$bin/initdb", '--no-sync', '--no-locale', '--auth=trust', '--username=test', $data];
        $result = Process::run($init, cwd: $folder->path, seconds: 60);
        $result->exitCode === 0 || throw new \RuntimeException($result->stderr);
        $port = self::freePort();
        $process = self::start(
            'postgres',
            [...$user, "$bin/postgres", '-D', $data, '-F', '-h', self::HOST, '-p', $port, '-k', $folder->path],
            $folder,
            fn () => new \PDO("pgsql:host=$folder->path;port=$port;user=test;dbname=postgres"),
        );
        return [$process, $port];
    }

    private static function redis(Folder $folder): array
    {
        $key = openssl_pkey_new(['private_key_type' => OPENSSL_KEYTYPE_EC, 'curve_name' => 'prime256v1']);
        $certificate = openssl_csr_sign(openssl_csr_new(['commonName' => 'test'], $key), null, $key, 1);
        openssl_x509_export_to_file($certificate, "$folder->path/certificate");
        openssl_pkey_export_to_file($key, "$folder->path/key");
        do {
            [$port, $tlsPort] = [self::freePort(), self::freePort()];
        } while ($port === $tlsPort);
        $process = self::start('redis', [
            'redis-server', '--bind', self::HOST, '--port', $port, '--save', '', '--protected-mode', 'no', '--hz', 500,
            '--tls-port', $tlsPort, '--tls-cert-file', 'certificate', '--tls-key-file', 'key', '--tls-auth-clients', 'no',
        ], $folder, fn ($process) => str_contains($process->stdout(), 'Ready to accept connections'));
        return [$process, $port, $tlsPort];
    }

    private static function sqlite(Folder $folder): array
    {
        return [null, $folder->write('database', '')];
    }
}
