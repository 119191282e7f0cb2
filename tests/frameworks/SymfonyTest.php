<?php

namespace Yoke\Tests;

require_once __DIR__ . '/RecognisedCase.php';

final class SymfonyTest extends RecognisedCase
{
    protected const NAME = 'symfony';
    protected const DEBUG = ['APP_ENV' => 'dev'];
    protected const JSON_ROUTE = 'src/Controller/PageController.php';
    protected const BOOT_FILE = 'config/bundles.php';

    public function testTheRuntimeAloneMakesAWorkerOfTheFrontController(): void
    {
        $server = $this->serveWithTheRuntime(['public/index.php', '--root', 'public']);

        $this->assertApart($server, $this->logIn($server));
        $this->assertResponse(200, '{"hello":"world"}', $server->get('/index.php/json'));
        $this->assertLessThan($server->metric('oxphp_workers_max'), $server->metric('oxphp_workers_min'));
    }

    public function testOutsideAWorkerTheRuntimeIsSymfonysOwn(): void
    {
        $server = $this->serveWithTheRuntime(['--worker-mode=false']);

        $this->assertApart($server, $this->logIn($server));
    }

    public function testAKernelInsideHttpCacheSurvivesADroppedConnection(): void
    {
        $kernel = "new App\Kernel(\$context['APP_ENV'], (bool) \$context['APP_DEBUG'])";
        $cache = 'Symfony\Component\HttpKernel\HttpCache';
        $wrapped = "new $cache\HttpCache($kernel, new $cache\Store('../var/http_cache'))";

        $this->edit('public/index.php', $kernel, $wrapped, function () {
            $this->testTwoUsersNeverSeeEachOthersData();
            $this->testTheFirstRequestAfterTheDatabaseDroppedAnIdleConnectionSucceeds();
        });
    }

    public function testUsersStayLoggedInWithTheExamplesLoop(): void
    {
        $loop = str_replace(
            "require __DIR__ . '/autoload.php';",
            "require __DIR__ . '/vendor/autoload.php'; (new Symfony\Component\Dotenv\Dotenv())->bootEnv(__DIR__ . '/.env');",
            file_get_contents(Build::checkout() . '/examples/symfony/worker.php'),
        );
        file_put_contents(self::$application . '/worker.php', $loop);
        $server = $this->serve(arguments: ['worker.php']);
        $users = $this->logIn($server);

        $this->assertApart($server, $users);
        $this->assertSame(303, $users['ada']->get('/end/exit')->status);
        $this->assertApart($server, $users);
        $this->assertSame([], glob("$server->dir/sessions/*"));
    }

    public function testAFrontControllerFromBeforeTheRuntimeIsExplained(): void
    {
        $this->edit('public/index.php', 'autoload_runtime.php', 'autoload.php', function () {
            $result = $this->start()->allowLog('')->allowStderr('')->waitForExit();

            $this->assertSame(1, $result->exitCode);
            $this->assertStringContainsString("does not use Symfony's Runtime component", $result->output());
        });
    }

    /** Loads the adapters as Composer installs them by the manual. */
    private function serveWithTheRuntime(array $arguments): Server
    {
        $project = new Folder();
        $project->write('composer.json', '{"repositories": {"packagist.org": false}}');
        $this->assertSame(2, preg_match_all('/^composer .*yoke.*$/m', Manual::pages()['docs/frameworks.md'], $commands));
        $script = str_replace('/usr/share/yoke/php', Build::adapters(), implode("\n", $commands[0]));
        $env = ['COMPOSER_HOME' => "$project->path/home", 'COMPOSER_ALLOW_SUPERUSER' => 1, 'COMPOSER_NO_INTERACTION' => 1];
        $result = Process::run(['sh', '-ec', "umask 022\n$script"], $env, $project->path, 120);
        $this->assertSame(0, $result->exitCode, $result->output());

        return $this->serve(
            ['APP_RUNTIME' => 'Yoke\Symfony\Runtime', 'PHP_WORKERS' => null],
            $arguments,
            ini: ['auto_prepend_file' => "$project->path/vendor/autoload.php"],
        );
    }
}
