<?php

declare(strict_types=1);

namespace Yoke\Bench;

use Yoke\Bench\Server\Server;

/** One start of a server on loopback. It owns the server's processes, the clients' and a scratch folder. */
final class Instance
{
    public readonly int $port;
    public readonly string $folder;

    /** In memory: PHP truncates a session's file for each write, which makes ext4 wait for the disk. */
    private readonly string $sessions;
    private readonly Cores $cores;
    /** @var list<Process> */
    private array $servers = [];
    /** @var list<Process> */
    private array $clients = [];

    private function __construct(public readonly Server $server, public readonly Setup $setup)
    {
        $this->cores = $setup->pinned ? Cores::apart() : Cores::shared();
        $socket = stream_socket_server('tcp://127.0.0.1:0') ?: throw new Failure('no free port on 127.0.0.1');
        $this->port = (int) explode(':', (string) stream_socket_get_name($socket, false))[1];
        fclose($socket);
        $this->folder = sys_get_temp_dir() . '/yoke-bench-' . bin2hex(random_bytes(6));
        mkdir("$this->folder/public", 0700, recursive: true);
        mkdir($this->sessions = '/dev/shm/' . basename($this->folder), 0700);
        foreach ($setup->files as $name => $content) {
            $this->write("public/$name", $content);
        }
    }

    /**
     * Starts the server, hands it to $work, and leaves nothing behind however that ends.
     *
     * @template T
     * @param callable(self): T $work
     * @return T
     */
    public static function with(Server $server, Setup $setup, callable $work): mixed
    {
        $instance = new self($server, $setup);
        try {
            $server->start($instance);

            return $work($instance);
        } catch (Failure $failure) {
            throw new Failure($failure->getMessage() . $instance->serverOutput());
        } finally {
            $instance->stop();
        }
    }

    /**
     * Starts a process of the server and waits until it is ready: by default, until the port accepts.
     *
     * @param list<string> $command
     * @param array<string, string> $environment
     * @param (callable(Process): bool)|null $ready
     */
    public function startServer(array $command, array $environment = [], ?callable $ready = null): void
    {
        $environment += $this->setup->environment;
        $this->servers[] = $process = new Process($command, $this->cores->server, $environment, $this->folder);
        $ready ??= fn (): bool => @stream_socket_client("tcp://127.0.0.1:$this->port") !== false;
        Wait::until(
            "$command[0] to be ready",
            static fn (): bool => $process->running() ? $ready($process) : throw new Failure("$command[0] ended"),
        );
    }

    /** @param list<string> $command */
    public function startClient(array $command): Process
    {
        return $this->clients[] = new Process($command, $this->cores->load);
    }

    /** Writes a file in the scratch folder and returns its path. */
    public function write(string $name, string $content): string
    {
        file_put_contents("$this->folder/$name", $content);

        return "$this->folder/$name";
    }

    public function root(): string
    {
        return ($this->setup->files === [] ? $this->setup->app : $this->folder) . '/public';
    }

    /** The path of a file with a new ECDSA P-256 key and its certificate. */
    public function certificate(): string
    {
        $path = "$this->folder/localhost.pem";
        Process::run([
            'openssl', 'req', '-x509', '-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-noenc',
            '-subj', '/CN=localhost', '-keyout', $path, '-out', $path,
        ]);

        return $path;
    }

    /** @return array<string, string> What every PHP gets, since each server reads a php.ini of its own. */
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
            'memory_limit' => $this->setup->parks ? '4G' : '128M',
            'output_buffering' => '4096',
            'variables_order' => 'GPCS',
            'register_argc_argv' => '0',
            'post_max_size' => '32M',
            'upload_max_filesize' => '32M',
            'session.save_path' => $this->sessions,
            'session.gc_probability' => '0',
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

    public function send(Route|string $request): Exchange
    {
        return new Exchange($this->port, is_string($request) ? new Route($request) : $request);
    }

    /** Shows a wrong answer in full. */
    public function check(Route $route): void
    {
        $this->send($route)->expect($route->body);
    }

    /** Loads the server and compares every answer. Its last request waits behind those that wrk abandoned. */
    public function warmUp(Route $route, int $connections, float $seconds = 1): LoadResult
    {
        $this->check($route);
        $result = (new Load($this, $route, $connections, (int) ceil($seconds)))->endAfter($seconds);
        $this->check($route);

        return $result;
    }

    /** All that the server has printed. */
    public function log(): string
    {
        return implode("\n", array_map(static fn (Process $process): string => $process->output(), $this->servers));
    }

    public function tree(): ProcessTree
    {
        return new ProcessTree(array_map(static fn (Process $process): int => $process->pid, $this->servers));
    }

    private function serverOutput(): string
    {
        $output = trim($this->log());

        return $output === '' ? '' : "\nThe server's last output:\n" . substr($output, -2000);
    }

    private function stop(): void
    {
        foreach (array_reverse([...$this->servers, ...$this->clients]) as $process) {
            $process->stop();
        }
        Process::run(['rm', '-r', $this->folder, $this->sessions]);
    }
}
