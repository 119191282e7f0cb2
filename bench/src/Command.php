<?php

declare(strict_types=1);

namespace Yoke\Bench;

use Yoke\Bench\Server\Server;
use Yoke\Bench\Workload\Workload;

/** Runs the chosen workloads. Tables go to standard output; progress and failures to standard error. */
final class Command
{
    /** @var array<string, Server> */
    private readonly array $servers;
    private readonly bool $serversNamed;
    /** @var array<string, bool> */
    private array $available = [];

    private function __construct(private readonly Options $options)
    {
        $all = Catalog::servers($options);
        $named = $options->pick('servers', $all);
        $this->serversNamed = $named !== [];
        $this->servers = $named ?: $all;
    }

    /**
     * @param list<string> $arguments
     * @return int The exit code.
     */
    public static function main(array $arguments): int
    {
        if (array_intersect($arguments, ['--help', '-h']) !== []) {
            echo self::help();

            return 0;
        }
        try {
            return (new self(new Options($arguments)))->run() ? 0 : 1;
        } catch (Failure $failure) {
            fwrite(STDERR, $failure->getMessage() . "\n");

            return 2;
        }
    }

    private static function help(): string
    {
        $defaults = new Options([]);
        $help = "Usage: bench/run [options]\n\n" . Options::help() . "\nWorkloads:\n";
        foreach (Catalog::workloads($defaults) as $name => $workload) {
            $help .= sprintf("  %-13s %s\n", $name, $workload->describe());
        }

        return $help . "\nServers: " . implode(', ', array_keys(Catalog::servers($defaults))) . "\n";
    }

    private function run(): bool
    {
        $workloads = $this->options->pick('workload', Catalog::workloads($this->options), Catalog::GROUPS);
        $results = new Results($this->options->value('results'));
        preg_match('/^model name\s*: (.*)/m', (string) file_get_contents('/proc/cpuinfo'), $model);
        printf("%s, Linux %s, PHP %s\n", $model[1] ?? php_uname('m'), php_uname('r'), PHP_VERSION);

        $succeeded = true;
        foreach ($workloads as $name => $workload) {
            echo "\n$name: {$workload->describe()}\n";
            try {
                $table = $workload->run($this->serversFor($workload), $this->options);
                echo $table->render();
                $results->add($name, $table);
            } catch (Failure $failure) {
                fwrite(STDERR, "$name failed: {$failure->getMessage()}\n");
                $succeeded = false;
            }
        }
        $leads = $results->leads();
        if (count($leads) > 1) {
            echo "\nHow many times as fast Yoke is, worst first\n", Lead::tabulate($leads)->render();
        }
        if ($this->options->value('chart') !== '') {
            Chart::write($this->options->value('chart'), $leads);
        }

        return $succeeded;
    }

    /** @return non-empty-array<string, Server> */
    private function serversFor(Workload $workload): array
    {
        $servers = [];
        foreach ($this->servers as $name => $server) {
            if ($workload->suits($server) && ($this->available[$name] ??= $this->prepare($name, $server))) {
                $servers[$name] = $server;
            }
        }

        return $servers ?: throw new Failure('none of these servers can run it');
    }

    /** Only a peer that nobody asked for by name may be missing. */
    private function prepare(string $name, Server $server): bool
    {
        try {
            $server->prepare();

            return true;
        } catch (Failure $failure) {
            if ($this->serversNamed || $name === 'yoke') {
                throw new Failure("$name: {$failure->getMessage()}");
            }
            fwrite(STDERR, "Leaving out $name: {$failure->getMessage()}\n");

            return false;
        }
    }
}
