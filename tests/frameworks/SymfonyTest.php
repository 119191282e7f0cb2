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
        $prepend = (new Folder())->write('prepend.php', '<?php require getenv("ADAPTERS") . "/autoload.php";');
        $server = $this->serve(
            ['APP_RUNTIME' => 'Yoke\Symfony\Runtime', 'PHP_WORKERS' => null],
            ['public/index.php', '--root', 'public'],
            ini: ['auto_prepend_file' => $prepend],
        );

        $this->assertApart($server, $this->logIn($server));
        $this->assertResponse(200, '{"hello":"world"}', $server->get('/index.php/json'));
        $this->assertLessThan($server->metric('oxphp_workers_max'), $server->metric('oxphp_workers_min'));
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
}
