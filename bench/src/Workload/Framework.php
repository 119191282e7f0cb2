<?php

declare(strict_types=1);

namespace Yoke\Bench\Workload;

use Yoke\Bench\Failure;
use Yoke\Bench\Options;
use Yoke\Bench\Process;
use Yoke\Bench\Route;
use Yoke\Bench\Server\FrankenPhp;
use Yoke\Bench\Server\NginxFpm;
use Yoke\Bench\Server\Server;
use Yoke\Bench\Server\Yoke;
use Yoke\Bench\Setup;
use Yoke\Bench\Table;

/**
 * A route of the newest Symfony or Laravel that this PHP can run, with the caches that a deployment builds.
 * FrankenPHP runs Yoke's adapter, so that the two differ in the server alone.
 */
final class Framework implements Workload
{
    /** Arguments for php. */
    private const DEPLOYMENT = [
        'symfony' => [
            '-r',
            'require "vendor/autoload.php"; $env = (new Symfony\Component\Dotenv\Dotenv())->parse(file_get_contents(".env"));'
                . 'file_put_contents(".env.local.php", "<?php return " . var_export($env, true) . ";");',
        ],
        'laravel' => ['artisan', 'optimize'],
    ];

    /** Each route's content type, and a text that its answer has. */
    private const ROUTES = [
        'json' => ['application/json', '{"hello":"Ada"}'],
        'page' => ['text/html; charset=UTF-8', '<li>Row 20 for Ada</li>'],
    ];

    /**
     * @param key-of<self::DEPLOYMENT> $name
     * @param key-of<self::ROUTES> $route
     */
    private function __construct(private readonly string $name, private readonly string $route, private readonly bool $profile)
    {
    }

    /** @return array<string, self> */
    public static function workloads(): array
    {
        $workloads = [];
        foreach (['' => false, 'share-' => true] as $prefix => $profile) {
            foreach (array_keys(self::DEPLOYMENT) as $name) {
                foreach (array_keys(self::ROUTES) as $route) {
                    $workloads["$prefix$name-$route"] = new self($name, $route, $profile);
                }
            }
        }

        return $workloads;
    }

    public function describe(): string
    {
        return ($this->profile ? "Yoke's share of the CPU in " : '') . ucfirst($this->name)
            . "'s /$this->route, 16 clients, server on one core";
    }

    public function suits(Server $server): bool
    {
        return $server instanceof Yoke || (!$this->profile && ($server instanceof FrankenPhp || $server instanceof NginxFpm));
    }

    public function run(array $servers, Options $options): Table
    {
        $root = dirname(__DIR__, 3);
        $folder = sys_get_temp_dir() . '/yoke-bench-' . bin2hex(random_bytes(6));
        try {
            $this->deploy($root, $folder);
            $route = $this->render($folder);
            $setup = new Setup($folder, 16, worker: "$root/php/workers/$this->name.php");
            $workload = $this->profile
                ? new Share($setup, $route)
                : new AboveBare($setup, $route, "$root/bench/apps/bare/$this->name.php");

            return $workload->run($servers, $options);
        } finally {
            Process::run(['rm', '-rf', $folder]);
        }
    }

    private function deploy(string $root, string $folder): void
    {
        $cache = Options::cacheFolder() . '/php-' . PHP_MAJOR_VERSION . '.' . PHP_MINOR_VERSION;
        Process::run(['env', "YOKE_BUILD=$cache", "$root/scripts/lib/prepare-application", $this->name]);
        Process::run(['cp', '-a', "$cache/applications/$this->name", $folder]);
        $inside = ['env', "--chdir=$folder", 'COMPOSER_ALLOW_SUPERUSER=1'];
        Process::run([...$inside, 'composer', 'dump-autoload', '--optimize', '--no-scripts', '--no-interaction']);
        Process::run([...$inside, PHP_BINARY, ...self::DEPLOYMENT[$this->name]]);
        /** @var array{versions: array<string, array{pretty_version: string}>} $installed */
        $installed = require "$folder/vendor/composer/installed.php";
        $package = $this->name === 'symfony' ? 'symfony/framework-bundle' : 'laravel/framework';
        echo "$package {$installed['versions'][$package]['pretty_version']}\n";
    }

    /** The right answer is the one that the php command gives. That also warms the application's caches. */
    private function render(string $folder): Route
    {
        [$type, $text] = self::ROUTES[$this->route];
        $target = "/$this->route?name=Ada";
        $body = Process::run([
            'env', "--chdir=$folder/public", 'REQUEST_METHOD=GET', "REQUEST_URI=$target", PHP_BINARY, '-r',
            '$_GET["name"] = "Ada"; $_SERVER["SCRIPT_FILENAME"] = realpath("index.php"); unset($_SERVER["argv"]);'
                . 'echo "["; register_shutdown_function(fn () => print "]"); require "index.php";',
        ]);

        return str_contains($body, $text)
            ? new Route($target, substr($body, 1, -1), $type)
            : throw new Failure("$target was rendered as:\n$body");
    }
}
