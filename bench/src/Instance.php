<?php

declare(strict_types=1);

namespace Yoke\Bench;

use Yoke\Bench\Server\Server;

/** One start of a server on loopback. It owns the server's processes, the clients' and a scratch folder. */
final class Instance
{
    public readonly int $port;
    public readonly string $folder;

    private readonly Cores $cores;
    /** @var list<Process> */
    private array $servers = [];
    /** @var list<Process> */
    private array $clients = [];

    private function __construct(public readonly Setup $setup)
    {
        $this->cores = $setup->pinned ? Cores::apart() : Cores::shared();
        $socket = stream_socket_server('tcp://127.0.0.1:0') ?: throw new Failure('no free port on 127.0.0.1');
        $this->port = (int) explode(':', (string) stream_socket_get_name($socket, false))[1];
        fclose($socket);
        $this->folder = sys_get_temp_dir() . '/yoke-bench-' . bin2hex(random_bytes(6));
        mkdir("$this->folder/public", 0700, recursive: true);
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
        $instance = new self($setup);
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

    public function send(string $target): Exchange
    {
        return new Exchange($this->port, $target);
    }

    /** Shows a wrong answer in full, then loads the server for a second and compares every answer. */
    public function warmUp(Route $route, int $connections): LoadResult
    {
        $this->send($route->target)->expect($route->body);

        return (new Load($this, $route, $connections, 1))->result();
    }

    public function tree(): ProcessTree
    {
        return new ProcessTree(array_map(static fn (Process $process): int => $process->pid, $this->servers));
    }

    private function serverOutput(): string
    {
        $output = implode("\n", array_map(static fn (Process $process): string => $process->output(), $this->servers));

        return trim($output) === '' ? '' : "\nThe server's last output:\n" . substr(trim($output), -2000);
    }

    private function stop(): void
    {
        foreach (array_reverse([...$this->servers, ...$this->clients]) as $process) {
            $process->stop();
        }
        Process::run(['rm', '-r', $this->folder]);
    }
}
